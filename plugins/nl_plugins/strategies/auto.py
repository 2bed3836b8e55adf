"""Programs that were written against format 1 know `recount` by this name."""

from nl_plugins.strategies.recount import Recount as Auto

__all__ = ["Auto"]
