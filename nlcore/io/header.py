"""Finds the header of a CSV file or a sheet, below any title and empty rows."""

import statistics
from collections.abc import Sequence

from nlcore.io.formulas import unguarded

ROWS_SURVEYED = 60


def folded(name: str) -> str:
    """A column's name, whatever its case and the spaces around it."""
    return unguarded(name).strip().casefold()


def filled_count(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def trimmed(row: Sequence[str]) -> list[str]:
    """Without the empty cells at its end."""
    width = max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)
    return [*row[:width]]


def find_header(expected: set[str], rows: dict[int, list[str]]) -> tuple[tuple[float, ...], int]:
    """From the opening rows that are not blank, by line: a score for how like a table they are, and the header's line.

    The header is the first full row that has one of the `expected` names or, if none has, the first full row.
    """
    usual = statistics.median_high(map(filled_count, rows.values()))
    named = [
        line for line, row in rows.items() if expected & {*map(folded, row)} and 2 * filled_count(row) > usual
    ]
    # pandas and R leave the name of their index column empty.
    full = [line for line, row in rows.items() if filled_count(row) >= usual - (not row[0].strip())]
    first = (named or full)[0]
    width = len(rows[first])
    share_of_that_width = statistics.fmean(len(row) == width for line, row in rows.items() if line >= first)
    return (bool(named), share_of_that_width if width > 1 else 0, width), first
