"""Dates as people write them, as features."""

import re
from collections.abc import Sequence
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.messages import Place
from nlcore import UsageError

_DATE = re.compile(
    r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)(?:[T ]+(\d\d?):(\d\d)[\d:.]*\s*([ap]m)?\s*(?:Z|UTC|[+-][\d:]+)?)?",
    re.IGNORECASE,
)


_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_IN_WORDS = [
    re.compile(rf"{start},?[- ](?P<year>\d{{4}}|\d\d)\b", re.IGNORECASE)
    for start in (rf"(?P<day>\d\d?)\.?[- ]{_MONTH}", rf"{_MONTH} (?P<day>\d\d?)")
]


def as_date(cell: str) -> re.Match[str] | None:
    cell = cell.strip()
    if words := next(filter(None, (pattern.match(cell) for pattern in _IN_WORDS)), None):
        month = _MONTHS.index(words["month"].lower()) + 1
        cell = f"{_in_full(int(words['year']))}-{month}-{words['day']}{cell[words.end() :]}"
    return _DATE.fullmatch(cell)


def _in_full(year: int) -> int:
    return year + (0 if year > 99 else 2000 if year < 69 else 1900)


def _moment(cell: str, order: str) -> datetime | None:
    if not (match := as_date(cell)):
        return None
    first, _, second, third, hour, minute, half = match.groups()
    parts = dict(zip("ymd" if len(first) == 4 else order, map(int, (first, second, third)), strict=True))
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour or 0)
    try:
        return datetime(_in_full(parts["y"]), parts["m"], parts["d"], hours, int(minute or 0))
    except ValueError:
        return None


def order_of(cells: Sequence[str], name: str) -> str:
    """Whether the day or the month comes first, which only a day past the 12th can show."""
    distinct = sorted(set(cells))
    readings = {order: [_moment(cell, order) for cell in distinct] for order in ("dmy", "mdy")}
    faults = {order: moments.count(None) for order, moments in readings.items()}
    if faults["dmy"] == faults["mdy"] == 0 and readings["dmy"] != readings["mdy"]:
        cell = next(
            cell for cell, *both in zip(distinct, *readings.values(), strict=True) if both[0] != both[1]
        )
        raise UsageError(
            f"In the column '{name}', a date such as {cell} could have the day or the month first. Write them as "
            "2024-12-31, or name the other columns with --input-column."
        )
    return min(faults, key=faults.__getitem__)


def date_features(
    cells: Sequence[str], blank: NDArray[np.bool_], order: str, place: Place
) -> NDArray[np.float32]:
    """(N, 4): days since 2000, the month, the weekday and the hour, by the local clock. Blanks are NaN."""
    features, known = np.full((len(cells), 4), np.nan, np.float32), dict[str, datetime | None]()
    for row in np.flatnonzero(~blank).tolist():
        cell = cells[row]
        if not (moment := known.get(cell) or known.setdefault(cell, _moment(cell, order))):
            raise UsageError(
                f"{place(row)} is '{cell.strip()}', where a date belongs. Correct it, or empty it."
            )
        days = (moment - datetime(2000, 1, 1)).total_seconds() / 86_400
        features[row] = days, moment.month, moment.weekday(), moment.hour
    return features
