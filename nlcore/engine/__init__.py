"""Runs stages. Nothing in here is public."""
