"""The limits on samples and on a table's file, which a command checks before it imports torch."""

from nlcore.api.errors import UsageError

MOST_ROWS = 20_000_000
MOST_BYTES = 8 * 2**30
_SPARE_LINES = 60  # a header, and what stands above it


def require_lines(lines: int, name: object) -> None:
    if lines > MOST_ROWS + _SPARE_LINES:
        raise UsageError(f"{name} has {lines:,} lines, and nl takes up to {MOST_ROWS:,} rows. Use a part.")


def require_samples(count: int) -> None:
    if count > MOST_ROWS:
        raise UsageError(f"The data has {count:,} samples, and nl takes up to {MOST_ROWS:,}. Use a part.")
