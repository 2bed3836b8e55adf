"""The panel: a stacked ensemble that gives out-of-fold p and a T. docs/ensemble.md has its equations."""
