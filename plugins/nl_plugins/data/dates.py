"""Dates as people write them, as features."""

import re
from collections.abc import Sequence
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from nlcore import Table, UsageError

_TWO_YEARS = 700  # days, less a month
_ORDERS = ("dmy", "mdy")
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


def _as_date(cell: str) -> re.Match[str] | None:
    cell = cell.strip()
    if words := next(filter(None, (pattern.match(cell) for pattern in _IN_WORDS)), None):
        month = _MONTHS.index(words["month"].lower()) + 1
        cell = f"{_in_full(int(words['year']))}-{month}-{words['day']}{cell[words.end() :]}"
    return _DATE.fullmatch(cell)


def _in_full(year: int) -> int:
    return year + (0 if year > 99 else 2000 if year < 69 else 1900)


def _moment(cell: str, order: str) -> datetime | None:
    if not (match := _as_date(cell)):
        return None
    first, _, second, third, hour, minute, half = match.groups()
    if len(first) < 4 and len(third) < 2:  # no year has one digit
        return None
    parts = dict(zip("ymd" if len(first) == 4 else order, map(int, (first, second, third)), strict=True))
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour or 0)
    try:
        return datetime(_in_full(parts["y"]), parts["m"], parts["d"], hours, int(minute or 0))
    except ValueError:
        return None


def is_date(cell: str) -> bool:
    """A version such as 3.14.0 or 1.73.10 is none."""
    return any(_moment(cell, order) for order in _ORDERS)


def order_of(cells: Sequence[str], name: str, remedy: str, trained: str | None = None) -> str | None:
    """Whether the day or the month comes first, which only a day past the 12th can show. None if it does not matter.

    The order of a model's training data holds, unless these dates all have the other and only that.
    """
    distinct = sorted(filter(_as_date, set(cells)))
    day_first, month_first = ([_moment(cell, order) for cell in distinct] for order in _ORDERS)
    faults = dict(zip(_ORDERS, (day_first.count(None), month_first.count(None)), strict=True))
    if trained and (faults[trained] == 0 or 0 not in faults.values()):
        return trained
    if day_first == month_first:
        return None
    if faults["dmy"] == faults["mdy"]:
        cell = next(
            cell for cell, one, other in zip(distinct, day_first, month_first, strict=True) if one != other
        )
        raise UsageError(
            f"In the column '{name}', a date such as {cell} could have the day or the month first. Write them as "
            f"2024-12-31. {remedy}".strip()
        )
    return min(faults, key=faults.__getitem__)


def date_features(table: Table, name: str, order: str | None, remedy: str) -> NDArray[np.float32]:
    """(N, 4): days since 2000, the month, the weekday and the hour, by the local clock. Blanks are NaN."""
    cells = table.text(name)
    moments = {cell: _moment(cell, order or _ORDERS[0]) for cell in set(cells)}
    features = np.full((len(cells), 4), np.nan, np.float32)
    for row in np.flatnonzero(~table.blanks(name)).tolist():
        moment = moments[cells[row]]
        if moment is None:
            raise UsageError(
                f"Column '{name}' in {table.place(row)} is '{cells[row].strip()}', where a date belongs. Correct it, "
                f"or empty it. {remedy}".strip()
            )
        days = (moment - datetime(2000, 1, 1)).total_seconds() / 86_400
        features[row] = days, moment.month, moment.weekday(), moment.hour
    return features


def date_bounds(features: NDArray[np.float32]) -> list[list[float]]:
    """The least and the greatest features for a model that trains on these, to which a later day is like the last.

    Until each month has been seen twice, the month is only another name for the time, and January would undo a change.
    """
    first, last = float(np.nanmin(features[:, 0])), float(np.nanmax(features[:, 0]))
    bounds = [[first, 1, 0, 0], [last, 12, 6, 23]]
    return bounds if last - first >= _TWO_YEARS else without_season(bounds)


def without_season(bounds: list[list[float]]) -> list[list[float]]:
    return [[days, 1, weekday, hour] for days, _, weekday, hour in bounds]


def with_season(bounds: list[list[float]]) -> list[list[float]]:
    return [
        [days, month, weekday, hour] for (days, _, weekday, hour), month in zip(bounds, (1, 12), strict=True)
    ]


def seconds_since_2000(cell: str, order: str | None) -> float:
    """With the seconds, which the features drop. NaN if it is no date."""
    if (moment := _moment(cell, order or _ORDERS[0])) is None:
        return np.nan
    seconds = re.search(r"[T ]\d\d?:\d\d:(\d\d(\.\d+)?)", cell)
    return (moment - datetime(2000, 1, 1)).total_seconds() + float(seconds[1] if seconds else 0)
