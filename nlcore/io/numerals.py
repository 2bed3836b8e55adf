"""Numbers as people write them: with signs, thousands and decimal commas."""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike


def numbers_of(columns: Sequence[pa.ChunkedArray], separator: str) -> Iterator[ArrayLike]:
    """Each column's values, with NaN for any other cell. All columns share one convention."""
    columns = _without_thousands([*map(_without_signs, columns)])
    decimal_commas = _has_decimal_commas(columns, separator)
    for column in columns:
        cells = pc.utf8_trim_whitespace(column)
        cells = pc.replace_substring(cells, ",", ".") if decimal_commas else cells
        try:
            yield cells.cast(pa.float32()).to_numpy()
        except pa.ArrowInvalid:
            yield [number(cell) for cell in cells.to_pylist()]


def _has_decimal_commas(columns: Sequence[pa.ChunkedArray], separator: str) -> bool:
    if not any(pc.any(pc.match_substring(column, ",")).as_py() for column in columns):
        return False
    # Unless semicolons give the convention away, 1,234 alone may be a thousand or one.
    unlike_thousands = r"^\s*[+-]?(0,\d+|\d{4,},\d+|\d+,(\d{1,2}|\d{4,}|\d+[eE][+-]?\d+))\s*$"
    return not _any_cell(columns, r"^\s*[+-]?\d*\.\d") and (
        separator == ";" or _any_cell(columns, unlike_thousands)
    )


def _any_cell(columns: Sequence[pa.ChunkedArray], pattern: str) -> bool:
    return any(pc.any(pc.match_substring_regex(column, pattern)).as_py() for column in columns)


def _without_signs(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Drops spaces between thousands, and a currency or percent sign if the column has only one."""
    if not _any_cell([column], r"[%$€£¥]|\d\pZ\d"):
        return column
    signs = [sign for sign in "%$€£¥" if pc.any(pc.match_substring(column, sign)).as_py()]
    # Beside bare numbers, 12% may be 12 or 0.12.
    if len(signs) == 1 and not (signs == ["%"] and _any_cell([column], r"^[^%]*[1-9][^%]*$")):
        column = pc.replace_substring(column, signs[0], "")
    grouped = pc.match_substring_regex(column, r"^\pZ*[+-]?\d{1,3}(\pZ\d{3})+([.,]\d+)?\pZ*$")
    return pc.if_else(grouped, pc.replace_substring_regex(column, r"\pZ", ""), column)


def _without_thousands(columns: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    """If a cell such as 1,200.25 or 1.200,25 shows which mark groups the digits, and none contradicts it."""
    if not any(pc.any(pc.match_substring(column, ",")).as_py() for column in columns):
        return columns
    for mark, point in (",.", ".,"):
        groups = rf"[1-9]\d{{0,2}}([{mark}]\d{{3}})"
        shown = _any_cell(columns, rf"^\s*[+-]?({groups}+[{point}]\d+|{groups}{{2,}})\s*$")
        if shown and all(
            pc.all(
                pc.match_substring_regex(column, rf"^([^{mark}]*|\s*[+-]?{groups}+([{point}]\d+)?\s*)$")
            ).as_py()
            for column in columns
        ):
            return [
                pc.replace_substring(pc.replace_substring(column, mark, ""), point, ".") for column in columns
            ]
    return columns


def number(cell: str) -> float:
    try:
        plain = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
        return float({"true": "1", "false": "0"}.get(cell.lower(), plain))
    except ValueError:
        return np.nan
