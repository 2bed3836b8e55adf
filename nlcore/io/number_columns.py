"""A table's columns as numbers. Their format is decided once, and can be stored and used again on new rows."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypedDict

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nlcore.api import UsageError
from nlcore.io.columns import Column
from nlcore.io.numerals import are_plain, first_ambiguous, is_number, parse, shown_mark

_BLANK = r"(?i)^\s*(|n/?a|<na>|nan|nat|null|none|\?|'?-+|#n/a|#[a-z0/]+[!?])\s*$"

_TICKS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class NumberFormat(TypedDict):
    decimal: str | None
    """The decimal mark. None where the numbers were typed, or nothing depended on it."""
    unit: str | None
    """A currency's sign, %, or the ticks that a duration counts, such as ms."""
    percent: int | None
    """For percentages, the value that stands for 100%: 100 in text, and 1 in a workbook."""


def blank_cells(column: Column) -> NDArray[np.bool_]:
    # A cast that fails does so slowly, cell by cell, so the first few go ahead.
    if not column.is_numeric and all(are_plain(column.part(0, rows).text()) for rows in (10, None)):
        return np.zeros(len(column.cells), bool)
    found = column.cells.is_null() if column.is_numeric else pc.match_substring_regex(column.text(), _BLANK)
    return np.asarray(found.to_numpy())


@attrs.frozen(eq=False)
class NumberReader:
    columns: Mapping[str, Column]
    place: Callable[[int], str]
    remedy: str
    """Ends the message about a cell that is no number."""
    allow_blanks: bool
    decimal: str | None
    """The decimal mark that the user named."""
    trained: Mapping[str, Mapping[str, Any]]
    """By column: the `NumberFormat` that a model's training data had."""

    def read(self, rows: int) -> tuple[NDArray[np.float32], dict[str, NumberFormat]]:
        values, formats = np.empty((rows, len(self.columns)), np.float32, order="F"), {}
        marks = self._decimal_marks()
        for index, name in enumerate(self.columns):
            own, formats[name] = self._read_column(name, marks.get(name))
            values[:, index] = self._in_trained_unit(name, own, formats[name])
        return np.ascontiguousarray(values), formats

    def _decimal_marks(self) -> dict[str, str | None]:
        """Of the columns of text. A column's own cells decide; then the training data; then the other columns."""
        texts = {name: column for name, column in self.columns.items() if not column.is_numeric}
        if self.decimal:
            return {name: column.decimal or self.decimal for name, column in texts.items()}
        shown = {name: column.decimal or shown_mark(column.text()) for name, column in texts.items()}
        stored = {name: self.trained.get(name, {}).get("decimal") for name in texts}
        if any(shown[name] and stored[name] and shown[name] != stored[name] for name in texts):
            stored = dict.fromkeys(texts)  # this file is written in another way than the training data was
        in_the_file = {mark for name, mark in shown.items() if mark and not texts[name].decimal}
        shared = in_the_file.pop() if len(in_the_file) == 1 else None
        return {name: shown[name] or stored[name] or shared or self._usual_mark(name) for name in texts}

    def _usual_mark(self, name: str) -> str | None:
        """Where nothing shows it, 1.200 has a decimal point, and between semicolons 1,200 has a decimal comma."""
        column = self.columns[name]
        cells = column.text()
        if (cell := first_ambiguous(cells)) is None:
            return None
        mark = "." if "." in cell else ","
        if mark == "," and column.between_semicolons:
            return mark
        # 8.200 beside 950 is how thousands are written where cells are divided by semicolons.
        beside_integers = pc.any(pc.match_substring_regex(cells, r"^[^\d.]*[1-9]\d*[^\d.]*$")).as_py()
        if mark == "." and not (column.between_semicolons and beside_integers):
            return mark
        raise UsageError(
            f"Column '{name}' in {self.place(pc.index(cells, cell).as_py())} is {cell.strip()!r}, and nothing shows "
            f"whether '{mark}' marks thousands or decimals. Remove the marks of thousands, or name the decimal "
            "mark: --set csv.decimal=point or =comma (parquet.decimal for Parquet)."
        )

    def _read_column(self, name: str, mark: str | None) -> tuple[NDArray[np.float32], NumberFormat]:
        column = self.columns[name]
        blank = blank_cells(column) if self.allow_blanks else np.zeros(len(column.cells), bool)
        if column.is_numeric:
            with np.errstate(over="ignore"):
                values, unit = column.cells.cast(pa.float64(), safe=False).to_numpy().astype(np.float32), None
        else:
            cells = column.text()
            if blank.any():  # given a scalar null, pyarrow before 24 garbles the end of a sliced column
                cells = pc.if_else(blank, pa.nulls(len(cells), cells.type), cells)
            values, unit = parse(cells, mark or ".")
        faults = np.flatnonzero(~np.isfinite(values) & ~blank)
        if len(faults):
            self._refuse(name, int(faults[0]), overflows=bool(np.isinf(values[faults[0]])))
        decimal = None if column.decimal else mark
        if pa.types.is_duration(column.cells.type):
            unit = column.cells.type.unit
        if column.shown_as_percent and unit is None:
            return values, NumberFormat(decimal=decimal, unit="%", percent=1)
        return values, NumberFormat(decimal=decimal, unit=unit, percent=100 if unit == "%" else None)

    def _refuse(self, name: str, row: int, overflows: bool) -> NoReturn:
        cell = self.columns[name].part(row, row + 1).text()[0].as_py().strip()
        if is_number(cell) and not overflows:
            cause = "unlike the column's other numbers. Use one decimal mark and one unit in a column."
        else:
            cause = "where a finite number belongs. Correct it, or remove the row."
        raise UsageError(
            f"Column '{name}' in {self.place(row)} is {repr(cell) if cell else 'empty'}, {cause} {self.remedy}".strip()
        )

    def _in_trained_unit(
        self, name: str, values: NDArray[np.float32], own: NumberFormat
    ) -> NDArray[np.float32]:
        trained = self.trained.get(name, {})
        if "unit" not in trained:  # no model is waiting, or it was stored without its formats
            return values
        if own["percent"] and trained["percent"]:
            return np.asarray(values.astype(np.float64) * trained["percent"] / own["percent"], np.float32)
        if own["unit"] in _TICKS_A_SECOND and trained["unit"] in _TICKS_A_SECOND:
            factor = _TICKS_A_SECOND[trained["unit"]] / _TICKS_A_SECOND[str(own["unit"])]
            return np.asarray(values.astype(np.float64) * factor, np.float32)
        sizes = np.abs(np.nan_to_num(values))
        if own["unit"] and trained["unit"] and own["unit"] != trained["unit"]:
            doubt = f"is in {own['unit']}, and the training data was in {trained['unit']}"
        elif (own["unit"] in _TICKS_A_SECOND) != (trained["unit"] in _TICKS_A_SECOND) and sizes.any():
            doubt = (
                "and the training data's do not both have the type of a duration, so their units are unknown"
            )
        elif own["percent"] == 100:
            doubt = "has percent signs and the training data had none, so 90% could be 90 or 0.9"
        elif trained["percent"] == 100 and sizes.max() <= 1 and (sizes % 1).any():
            doubt = "lacks the percent signs of the training data, so 0.9 could be 0.9% or 90%"
        else:
            return values
        raise UsageError(
            f"Column '{name}', from {self.place(0)} on, {doubt}. Write it as it was in the training data."
        )
