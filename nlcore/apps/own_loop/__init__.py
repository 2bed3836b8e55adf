"""Pieces for a training loop that is the user's own: T, a robust loss, and a list of wrong labels."""
