"""Tables: read as people save them, and written so that a spreadsheet takes names as text."""

import csv
import io
import re
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nlcore.api import UsageError, suggestion
from nlcore.io.cells import Cells, read_bytes, read_cells
from nlcore.io.editing import edited_csv, edited_json, edited_sheet
from nlcore.io.frames import JSON_SUFFIXES, SHEET_SUFFIXES, columns_of, read_json, read_sheet
from nlcore.io.numerals import number, numbers_of

_FORMULA = r"[=+\-@\t\r']"
_BLANK = r"(?i)^\s*(|n/?a|<na>|nan|nat|null|none|\?|'?-+|#n/a|#[a-z0/]+[!?])\s*$"


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """An apostrophe stops a spreadsheet from running a name as a formula. `Table` drops it again."""
    text = io.StringIO()
    writer = csv.writer(text)
    for row in rows:
        writer.writerow(_guarded(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue()


def _guarded(cell: str) -> str:
    formula = re.match(_FORMULA, cell) and not re.fullmatch(r"[+-]\d+(\.\d+)?", cell)
    return f"'{cell}" if formula else cell


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and re.match(_FORMULA, cell[1:]) else cell


def _folded(name: str) -> str:
    return _unguarded(name).strip().casefold()


@attrs.frozen(eq=False)
class Table:
    """A CSV file in UTF-8 with any common separator, an .xlsx sheet or JSON Lines; a title or empty rows do no harm.

    Every cell is text until `numbers` is asked for. Each method raises `UsageError` with the line at fault.
    """

    path: Path
    names: tuple[str, ...]
    _cells: Cells
    _place: Callable[[int], str] | None = None
    _sheet: str | None = None

    @staticmethod
    def read(path: Path, expected: Iterable[str] = ()) -> "Table":
        """The header is the first full row that has one of the `expected` names, if any has."""
        suffix, wanted = path.suffix.lower(), {_folded(name) for name in expected}
        if suffix in JSON_SUFFIXES:
            columns, lines = read_json(path)
            table = Table.of(columns, path, partial(_line, path, lines) if lines else None)
            return (
                attrs.evolve(table, cells=attrs.evolve(table._cells, records=np.array(lines)))
                if lines
                else table
            )
        content, sheet = read_sheet(path, wanted) if suffix in SHEET_SUFFIXES else (None, None)
        cells = read_cells(path, "," if sheet else ",;\t|", partial(_header_among, wanted), content)
        if cells is None:
            raise UsageError(f"{path} is empty. Give it a header, and a row for each sample.")
        header = _trimmed(cells.row(0))
        for column in reversed(cells.columns[len(header) :]):
            if (row := pc.index(pc.not_equal(pc.utf8_trim_whitespace(column), ""), True).as_py()) >= 0:
                raise UsageError(
                    f"Line {cells.lines[row]} of {path} has {len(_trimmed(cells.row(row)))} cells, but the header has "
                    f"{len(header)}. Name every column, and put quotation marks around a cell that holds the separator."
                )
        headers = np.arange(len(cells.columns[0]))  # files that were joined end to end repeat theirs
        for name, column in zip(header, cells.columns, strict=False):
            headers = headers[pc.equal(column.take(headers), name).to_numpy()]
        body = cells.part(np.isin(np.arange(len(cells.columns[0])), headers, invert=True))
        place = partial(_row_of_sheet, path, sheet, body.records) if sheet else None
        return Table(path, tuple(_unguarded(name).strip() for name in header), body, place, sheet)

    @staticmethod
    def of(frame: Any, path: Path, place: Callable[[int], str] | None = None) -> "Table":
        """From a DataFrame, an Arrow table or a dict of columns. Messages call it by `path`, and a row by `place`."""
        if not (columns := columns_of(frame)):
            raise UsageError(f"{path} is empty. Give it columns, and a row for each sample.")
        cells = Cells(",", [*columns.values()], np.arange(len(next(iter(columns.values())))))
        return Table(
            path, tuple(name.strip() for name in columns), cells, place or partial(_row_from_0, path)
        )

    @staticmethod
    def grid(path: Path) -> dict[int, list[str]]:
        """A small file of numbers, which may lack a header or be divided by spaces: each row's cells, by line."""
        cells = read_cells(path, ";\t ,", _numbers_among)
        rows = {int(line): _trimmed(cells.row(row)) for row, line in enumerate(cells.lines)} if cells else {}
        return {line: [_unguarded(cell).strip() for cell in row] for line, row in rows.items()}

    def __len__(self) -> int:
        return len(self._cells.columns[0])

    def place(self, row: int) -> str:
        """Where a row is, in words for a message."""
        return self._place(row) if self._place else _line(self.path, self._cells.lines, row)

    def edited(self, name: str, cells: Mapping[int, str | None]) -> bytes:
        """The file that it was read from, with these rows' cells in one column changed. None drops a row."""
        self._column(name)
        column, as_json = self._position(name) or 0, self.path.suffix.lower() in JSON_SUFFIXES
        lines = self._cells.records if as_json or self._sheet else self._cells.lines
        edits = {int(lines[row]): cell for row, cell in cells.items()}
        if self._sheet:
            return edited_sheet(self.path, self._sheet, column, edits)
        if as_json:
            return edited_json(read_bytes(self.path), self.names[column], edits)
        guarded = {line: cell and _guarded(cell) for line, cell in edits.items()}
        return edited_csv(read_bytes(self.path), self._cells.separator, column, guarded)

    def cell(self, name: str, row: int) -> str:
        return _unguarded(self._column(name)[row].as_py())

    def find(self, name: str) -> str | None:
        """The column as this file spells it, whatever the case and the spaces around it."""
        position = self._position(name)
        return None if position is None else self.names[position]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(_folded(name), []).append(position)
        return positions

    def _position(self, name: str) -> int | None:
        alike = self._positions.get(_folded(name), [])
        alike = [position for position in alike if self.names[position] == name] or alike
        if len(alike) > 1:
            raise UsageError(f"{self.path} has {len(alike)} columns named '{name}'. Rename all but one.")
        return alike[0] if alike else None

    def _column(self, name: str) -> pa.ChunkedArray:
        if (position := self._position(name)) is None:
            raise UsageError(f"{self.path} has no column '{name}'. {suggestion(name, self.names)}")
        return self._cells.columns[position]

    def text(self, name: str, most: int | None = None) -> list[str]:
        """A column's cells, or the first `most`, with any spaces around them."""
        return [_unguarded(cell) for cell in self._column(name)[:most].to_pylist()]

    def blanks(self, name: str) -> NDArray[np.bool_]:
        """Which of a column's cells are empty, or say so as n/a, NULL, ? and a spreadsheet's #DIV/0! do."""
        return np.asarray(pc.match_substring_regex(self._column(name), _BLANK).to_numpy())

    def numbers(self, names: Sequence[str], remedy: str = "", *, blanks: bool = False) -> NDArray[np.float32]:
        """(rows, names), all finite but for `blanks`, which are NaN. `remedy` ends the message about any other cell."""
        columns = [self._column(name) for name in names]
        gaps = [self.blanks(name) if blanks else np.zeros(len(self), bool) for name in names]
        columns = [
            pc.if_else(gap, "0", column) if gap.any() else column
            for gap, column in zip(gaps, columns, strict=True)
        ]
        values = np.empty((len(self), len(names)), np.float32, order="F")
        for index, (name, parsed) in enumerate(
            zip(names, numbers_of(columns, self._cells.separator), strict=True)
        ):
            values[:, index] = parsed
            if len(faults := np.flatnonzero(~np.isfinite(values[:, index]))):
                cell = self._column(name)[faults[0]].as_py().strip()
                plain = cell.replace(".", "", 1).lstrip("+-").isdigit()
                if re.fullmatch(r"[+-]?\d+([.,\s]\d+)+", cell) and not plain:
                    remedy = (
                        "Use one decimal mark throughout the file; if a comma marks thousands, remove it."
                    )
                raise UsageError(
                    f"Column '{name}' in {self.place(faults[0])} is {repr(cell) if cell else 'empty'}, where a "
                    f"finite number belongs. Correct it, or remove the row. {remedy}".strip()
                )
            values[gaps[index], index] = np.nan
        return np.ascontiguousarray(values)


def _line(path: Path, lines: Any, row: int) -> str:
    return f"line {lines[row]} of {path}"


def _row_of_sheet(path: Path, sheet: str, numbers: NDArray[np.int64], row: int) -> str:
    return f"row {numbers[row]} of the sheet '{sheet}' in {path}"


def _row_from_0(path: Path, row: int) -> str:
    return f"row {row} of {path}"


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _trimmed(row: list[str]) -> list[str]:
    while not row[-1].strip():
        row.pop()
    return row


def _header_among(expected: set[str], rows: dict[int, list[str]]) -> tuple[tuple[float, ...], int]:
    usual = statistics.median_high(map(_filled, rows.values()))
    named = [i for i, row in rows.items() if expected & {*map(_folded, row)} and 2 * _filled(row) > usual]
    first = (named or [i for i, row in rows.items() if _filled(row) >= usual - (not row[0].strip())])[0]
    width = len(rows[first])
    alike = statistics.fmean(len(row) == width for line, row in rows.items() if line >= first)
    return (bool(named), alike if width > 1 else 0, width), first


def _numbers_among(rows: dict[int, list[str]]) -> tuple[tuple[float, ...], int]:
    """A row of one cell above the rest is a title."""
    numbers = (number(cell.strip(" %").replace(",", ".")) for row in rows.values() for cell in row)
    first = next((line for line, row in rows.items() if _filled(row) > 1), min(rows))
    return (np.isfinite([*numbers]).sum(),), first
