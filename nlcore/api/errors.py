"""The two errors that users see as a message and not as a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """A mistake in the call or the data. The message names the cause and the remedy."""


class TrainingError(RuntimeError):
    """A run that started could not go on. The message names the cause and the remedy."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known`, or lists them if none is near.

    Example:
        suggestion("rnet", ["ce", "rent"])  # "Did you mean 'rent'?"
    """
    names = {name.casefold(): name for name in known}
    if nearest := get_close_matches(word.casefold(), names, n=1):
        return f"Did you mean '{names[nearest[0]]}'?"
    if not names:
        return "There are none."
    listed = list(names.values())
    return f"Choose from: {', '.join(listed[:20])}{', ...' if len(listed) > 20 else '.'}"
