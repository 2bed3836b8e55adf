"""The column of `--time-column`, in float64. Features are float32, which cannot tell close times apart."""

import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.dates import order_of, seconds_since_2000
from nlcore import Table, UsageError

_REMEDY = "--time-column needs a number, or a date such as 2024-12-31, in every row."


def times_in(table: Table, name: str, rows: NDArray[np.int64], decimal: str | None) -> NDArray[np.float64]:
    """These rows' dates or numbers, as numbers that grow with time."""
    cells = table.text(name)
    if table.holds_numbers(name, rows[:100]):
        rounded = table.numbers_and_formats([name], _REMEDY, blanks=True, decimal=decimal)[0][:, 0]
        times = np.array([_unrounded(cells[row].strip(), rounded[row]) for row in rows])
    else:
        order = order_of(cells, name, "")
        times = np.array([seconds_since_2000(cells[row], order) for row in rows])
    if len(faults := rows[np.isnan(times)].tolist()):
        cell = cells[faults[0]].strip()
        raise UsageError(
            f"Column '{name}' in {table.place(faults[0])} is {repr(cell) if cell else 'blank'}. {_REMEDY}"
        )
    if times.min() == times.max():
        raise UsageError(
            f"The column '{name}' has one value, so it cannot order the rows. Name another --time-column."
        )
    return times


def _unrounded(cell: str, rounded: np.float32) -> float:
    """All the digits of a plain number. One with separators stays as the table read it."""
    is_plain = cell.replace(".", "", 1).isdecimal() and np.float32(cell) == rounded
    return float(cell if is_plain else rounded)
