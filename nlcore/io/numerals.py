"""Numbers as people write them: with signs, brackets, units, thousands and decimal commas."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MARKS = (".", ",")
"""The decimal marks."""

_UNIT = re.compile(r"[%$€£¥₹₩₽₺₪฿₫]")
_PARTS = re.compile(r"([^\d.,]*)([\d.,'\u2019 ]*[\d.,](?:e[+-]?\d+)?)(\D*)", re.IGNORECASE)
_SIGNS = {("", ""): 1, ("+", ""): 1, ("-", ""): -1, ("", "-"): -1, ("(", ")"): -1}
"""By what stands before and after the digits."""
_WORDS = {"true": 1.0, "false": 0.0, "inf": np.inf, "-inf": -np.inf, "infinity": np.inf, "-infinity": -np.inf}
_THOUSANDS = {
    ".": r"[1-9]\d{0,2}(?:(?:[,'\u2019 ]\d{3})+|(?:,\d\d)+,\d{3})",  # the second is India's
    ",": r"[1-9]\d{0,2}(?:[.'\u2019 ]\d{3})+",
}
_DIGITS = {
    mark: re.compile(rf"({_THOUSANDS[mark]}|\d*)(?:[{mark}](\d*))?(e[+-]?\d+)?", re.IGNORECASE)
    for mark in MARKS
}
_FIRST_CELLS = 10


class Numeral(NamedTuple):
    value: float
    unit: str | None
    """A currency's sign, or %."""


def numeral(cell: str, mark: str) -> Numeral | None:
    """The number in a cell that has this decimal mark. None if it holds none."""
    cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").strip()
    if cell.lower() in _WORDS:
        return Numeral(_WORDS[cell.lower()], None)
    parts, units = _PARTS.fullmatch(cell), _UNIT.findall(cell)
    if not parts or len(units) > 1:
        return None
    before, after = (_UNIT.sub("", parts[group]).replace(" ", "") for group in (1, 3))
    digits = _DIGITS[mark].fullmatch(parts[2])
    if (before, after) not in _SIGNS or not digits or not (digits[1] or digits[2]):
        return None
    whole, fraction, exponent = digits.groups("")
    value = float(re.sub(r"\D", "", whole) + f".{fraction}{exponent}")
    return Numeral(_SIGNS[before, after] * value, units[0] if units else None)


def is_number(cell: str) -> bool:
    return any(numeral(cell, mark) for mark in MARKS)


def are_plain(cells: pa.ChunkedArray) -> bool:
    """Whether every cell is a finite number as programs write it. Arrow tells that many times faster than a pattern."""
    with suppress(pa.ArrowInvalid):
        return bool(np.isfinite(cells.cast(pa.float32()).to_numpy()).all())
    return False


def shown_mark(cells: pa.ChunkedArray) -> str | None:
    """The decimal mark that a column's cells give away, as 3.41, 0,5 and 1.200,25 do and 1.200 does not."""
    return _commonest_mark(cells[:_FIRST_CELLS].to_pylist()) or _commonest_mark(_with_a_mark(cells))


def _commonest_mark(cells: Iterable[str]) -> str | None:
    fitting = ([mark for mark in MARKS if numeral(cell, mark)] for cell in cells)
    votes = Counter(marks[0] for marks in fitting if len(marks) == 1)
    return votes.most_common(1)[0][0] if votes else None


def _with_a_mark(cells: pa.ChunkedArray) -> list[str]:
    return list(cells.filter(pc.match_substring_regex(cells, "[.,]")).unique().to_pylist())


def first_ambiguous(cells: pa.ChunkedArray) -> str | None:
    """A cell such as 1.200 or 1,200, whose value depends on the decimal mark."""
    return next((cell for cell in _with_a_mark(cells) if all(numeral(cell, mark) for mark in MARKS)), None)


def parse(cells: pa.ChunkedArray, mark: str) -> tuple[NDArray[np.float32], str | None]:
    """The values, and the unit that most cells have. NaN stands for a null, and for a cell unlike the rest."""
    if mark == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
        plain = pc.utf8_trim_whitespace(cells if mark == "." else pc.replace_substring(cells, ",", "."))
        with suppress(pa.ArrowInvalid):  # Arrow reads plain numbers many times faster
            return np.array(plain.cast(pa.float32()).to_numpy()), None
    distinct = cells.drop_null().unique()
    found = [numeral(cell, mark) for cell in distinct.to_pylist()]
    units = Counter(each.unit for each in found if each and each.unit)
    unit = units.most_common(1)[0][0] if units else None
    values = [each.value if each and _has_unit(each, unit) else np.nan for each in found]
    positions = pc.index_in(cells, distinct).fill_null(len(found)).to_numpy()
    with np.errstate(over="ignore"):
        return np.array([*values, np.nan], np.float32)[positions], unit


def _has_unit(found: Numeral, unit: str | None) -> bool:
    """An amount may lack its currency's sign. Beside 12%, a bare 12 could be 12% or 1200%."""
    return found.unit == unit or (found.unit is None and (unit != "%" or found.value == 0))
