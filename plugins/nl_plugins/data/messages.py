"""Wording that the readers share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from nlcore import UsageError

Place = Callable[[int], str]
"""Where a row is, in words for a message."""


def listed(names: Sequence[str], most: int = 20) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


@contextmanager
def reading(path: Path, kind: str, remedy: str) -> Iterator[None]:
    """Puts a parser's failure as the user's to mend. Parsers raise nearly any type on a damaged file."""
    try:
        yield
    except UsageError:
        raise
    except FileNotFoundError as error:
        raise UsageError(f"There is no file {error.filename or path}. Check the path.") from None
    except PermissionError:
        raise UsageError(f"You may not read {path}. Change its permissions.") from None
    except MemoryError:
        raise UsageError(f"{path} does not fit in memory. Use a part of it.") from None
    except Exception as error:
        reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise UsageError(f"Cannot read {path} as {kind} ({reason}). {remedy}") from error
