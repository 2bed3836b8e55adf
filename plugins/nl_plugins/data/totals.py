"""The rows of totals that a spreadsheet has below its data."""

import re

import numpy as np

from nlcore import Table, UsageError

_CAPTION = re.compile(r"((grand|sub)[ -]?)?totals?:?|(sum|average|mean|count):?", re.IGNORECASE)
_MOST_ROWS, _FEWEST_SUMMED = 3, 5


def without_totals(table: Table, label_column: str | None) -> Table:
    """Only a last row whose label no other row has can be one."""
    labels = table.text(label_column) if label_column and table.find(label_column) else None
    for count in range(min(_MOST_ROWS, len(table) - _FEWEST_SUMMED), 0, -1):
        rows = range(len(table) - count, len(table))
        has_a_class = labels and any(
            labels[row].strip() and labels.index(labels[row]) < rows[0] for row in rows
        )
        if not has_a_class and all(_is_total(table, row, rows[0]) for row in rows):
            return table.head(rows[0])
    return table


def _is_total(table: Table, row: int, samples: int) -> bool:
    """It has numbers and a caption alone, and the caption says so or a number is the sum of its column."""
    names = [name for name in table.names if table.names.count(name) == 1 and table.cell(name, row).strip()]
    numeric: list[str] = []
    captions: list[str] = []
    for name in names:
        (numeric if table.holds_numbers(name, np.array([row])) else captions).append(name)
        if len(captions) > 1:
            return False
    if captions and table.cell(captions[0], row) in table.text(captions[0], samples):
        return False
    if captions and numeric and _CAPTION.fullmatch(table.cell(captions[0], row).strip()):
        return True
    return row == samples and any(_ends_in_its_sum(table.head(row + 1), name) for name in numeric)


def _ends_in_its_sum(table: Table, name: str) -> bool:
    try:
        values = np.nan_to_num(table.numbers([name], blanks=True)[:, 0].astype(float))
    except UsageError:
        return False
    above, last = values[:-1], values[-1]
    stands_out = np.count_nonzero(above) >= _FEWEST_SUMMED and abs(last) > np.abs(above).max()
    return bool(stands_out and np.isclose(last, above.sum(), rtol=1e-5))
