"""Numerical pieces that several plugins share. Nothing here is registered."""
