"""The rows of totals that a spreadsheet has below its data."""

import re
from collections import Counter

import numpy as np

from nlcore import Table, UsageError

_TOTAL = re.compile(r"(((grand|sub)[ -]?)?totals?|sum):?", re.IGNORECASE)
_AFTER_A_TOTAL = re.compile(rf"{_TOTAL.pattern}|(average|mean|count):?", re.IGNORECASE)
_MOST_ROWS, _FEWEST_SUMMED = 3, 10


def without_totals(table: Table, label_column: str | None) -> Table:
    """Only last rows whose label no row above has can be totals."""
    labels = table.text(label_column) if label_column and table.find(label_column) else None
    for first in range(max(len(table) - _MOST_ROWS, 2), len(table)):
        rows = range(first, len(table))
        if labels and any(labels[row].strip() and labels.index(labels[row]) < first for row in rows):
            continue
        # In new rows, which have no labels to give a total away, a sum may be chance.
        is_total = _is_captioned(table, first, first, _TOTAL) or (labels and _sums_a_column(table, first))
        if is_total and all(_is_captioned(table, row, first, _AFTER_A_TOTAL) for row in rows[1:]):
            return table.head(first)
    return table


def _filled_columns(table: Table, row: int) -> tuple[list[str], list[str]]:
    """Those in which the row has a number, and those in which it has other text."""
    single = [name for name, count in Counter(table.names).items() if count == 1]
    filled = [name for name in single if table.cell(name, row).strip()]
    is_number = {name: table.holds_numbers(name, np.array([row])) for name in filled}
    return [name for name in filled if is_number[name]], [name for name in filled if not is_number[name]]


def _is_captioned(table: Table, row: int, samples: int, caption: re.Pattern[str]) -> bool:
    """Beside its numbers, it has only such captions, which the `samples` above do not have."""
    numeric, texts = _filled_columns(table, row)
    cells = {name: table.cell(name, row) for name in texts}
    if not (numeric and texts and all(caption.fullmatch(cell.strip()) for cell in cells.values())):
        return False
    return not any(cell in table.text(name, samples) for name, cell in cells.items())


def _sums_a_column(table: Table, row: int) -> bool:
    """Its one caption may then be in any language."""
    numeric, texts = _filled_columns(table, row)
    return len(texts) <= 1 and any(_ends_in_its_sum(table.head(row + 1), name) for name in numeric)


def _ends_in_its_sum(table: Table, name: str) -> bool:
    try:
        values = np.nan_to_num(table.numbers([name], blanks=True)[:, 0].astype(float))
    except UsageError:
        return False
    above, last = values[:-1], values[-1]
    stands_out = np.count_nonzero(above) >= _FEWEST_SUMMED and abs(last) > np.abs(above).max()
    return bool(stands_out and np.isclose(last, above.sum(), rtol=1e-5))
