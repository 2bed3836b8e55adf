"""The `nl` command."""
