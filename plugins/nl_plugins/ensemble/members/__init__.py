"""The panel's members. Those in the rounds are cheap to fit to every fold, many times over."""
