"""A table of typed Arrow columns. CSV files, JSON, workbooks, Parquet and DataFrames all become one."""

import gzip
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nlcore.api import UsageError, class_name, suggestion
from nlcore.io.cells import read_csv, read_grid
from nlcore.io.columns import Column, columns_of
from nlcore.io.editing import edited_csv, edited_json, edited_sheet
from nlcore.io.files import format_suffix, is_gzipped, read_bytes
from nlcore.io.formulas import guarded, unguarded
from nlcore.io.header import folded
from nlcore.io.json_records import JSON_SUFFIXES, read_json
from nlcore.io.number_columns import NumberFormat, NumberReader, blank_cells
from nlcore.io.numerals import are_plain, is_number, numeral
from nlcore.io.sheets import SHEET_SUFFIXES, read_sheet

Place = Callable[[int], str]


@attrs.frozen(eq=False)
class _File:
    """What it takes to find a table's rows in its file again."""

    lines: Sequence[int] | NDArray[np.int64]
    """Each row's line, its number in a sheet, or its place in a JSON list."""
    sheet: str | None = None
    separator: str | None = None
    quoted: bool = True


@attrs.frozen(eq=False)
class Table:
    """A CSV file in UTF-8 with any common separator, an .xlsx sheet or JSON Lines; a title or empty rows do no harm.

    Columns keep their types, and `text` or `numbers` reads any of them. Each method raises `UsageError` with the
    line at fault.
    """

    path: Path
    names: tuple[str, ...]
    _columns: Sequence[Column]
    _place: Place
    _file: _File | None = None

    @staticmethod
    def read(path: Path, expected: Iterable[str] = ()) -> "Table":
        """The header is the first full row that has one of the `expected` names, if any has. It may be gzipped."""
        suffix, wanted = format_suffix(path), {folded(name) for name in expected}
        if suffix in JSON_SUFFIXES:
            columns, lines = read_json(path)
            table = Table.of(columns, path, partial(_line, path, lines) if lines else None)
            return attrs.evolve(table, file=_File(lines or range(len(table))))
        if suffix in SHEET_SUFFIXES:
            if sheet := read_sheet(path, wanted):
                place = partial(_row_of_sheet, path, sheet.title, sheet.numbers)
                return Table(
                    path, _names(sheet.header), sheet.columns, place, _File(sheet.numbers, sheet.title)
                )
        elif found := read_csv(path, wanted):
            header, body = found
            own = [Column(cells, between_semicolons=body.separator == ";") for cells in body.columns]
            file = _File(body.lines, separator=body.separator, quoted=body.quoted)
            return Table(path, _names(header), own, partial(_line, path, body.lines), file)
        raise UsageError(f"{path} is empty. Give it a header, and a row for each sample.")

    @staticmethod
    def of(frame: Any, path: Path, place: Callable[[int], str] | None = None) -> "Table":
        """From a DataFrame, an Arrow table or a dict of columns. Messages call it by `path`, and a row by `place`."""
        if not (columns := columns_of(frame)):
            raise UsageError(f"{path} is empty. Give it columns, and a row for each sample.")
        names = tuple(name.strip() for name in columns)
        return Table(path, names, [*columns.values()], place or partial(_row_from_0, path))

    @staticmethod
    def joined(tables: Sequence["Table"], path: Path) -> "Table":
        """End to end, with the first one's columns. A table that lacks one, as a test split may, has blanks there."""
        names = tuple(filter(None, tables[0].names)) or ("",)
        columns = [Column.joined([table._column_or_blanks(name) for table in tables]) for name in names]
        starts = np.cumsum([0, *map(len, tables[:-1])])
        return Table(path, names, columns, partial(_place_among, [table._place for table in tables], starts))

    @staticmethod
    def grid(path: Path) -> dict[int, list[str]]:
        """A small file of numbers, which may lack a header or be divided by spaces: each row's cells, by line."""
        return {line: [unguarded(cell).strip() for cell in row] for line, row in read_grid(path).items()}

    @staticmethod
    def number(cell: str) -> float | None:
        """A cell of a `grid`, with a decimal point or comma. A percentage becomes a share. None if it is no number."""
        found = numeral(cell, "." if "." in cell else ",") if any(map(str.isdigit, cell)) else None
        return None if found is None else found.value / (100 if found.unit == "%" else 1)

    def __len__(self) -> int:
        return len(self._columns[0].cells)

    def head(self, rows: int) -> "Table":
        """The first rows."""
        return attrs.evolve(self, columns=[column.part(0, rows) for column in self._columns])

    def with_column(self, name: str, cells: Sequence[object]) -> "Table":
        """With this column added, or in place of the one of that name."""
        position = self._position(name)
        if position is None:
            return attrs.evolve(self, names=(*self.names, name), columns=[*self._columns, Column.of(cells)])
        return attrs.evolve(
            self, columns=[*self._columns[:position], Column.of(cells), *self._columns[position + 1 :]]
        )

    def place(self, row: int) -> str:
        """Where a row is, in words for a message."""
        return self._place(row)

    def find(self, name: str) -> str | None:
        """The column as this file spells it, whatever the case and the spaces around it."""
        position = self._position(name)
        return None if position is None else self.names[position]

    def cell(self, name: str, row: int) -> str:
        return unguarded(self._column(name).part(row, row + 1).text()[0].as_py())

    def text(self, name: str, most: int | None = None, *, start: int = 0) -> list[str]:
        """A column's cells, or `most` of them from `start` on, with any spaces around them."""
        cells = self._column(name).part(start, None if most is None else start + most).text()
        has_guards = pc.any(pc.starts_with(cells, "'")).as_py()
        return [*map(unguarded, cells.to_pylist())] if has_guards else list(cells.to_pylist())

    def blanks(self, name: str) -> NDArray[np.bool_]:
        """Which of a column's cells are empty, or say so as n/a, NULL, ? and a spreadsheet's #DIV/0! do."""
        return blank_cells(self._column(name))

    def is_categorical(self, name: str) -> bool:
        """Whether the column has a DataFrame's category type."""
        return bool(pa.types.is_dictionary(self._column(name).cells.type))

    def holds_numbers(self, name: str, rows: NDArray[np.int64]) -> bool:
        """Whether the column has a numeric type, or at least half of these rows have a number in it."""
        column = self._column(name)
        if column.is_numeric:
            return True
        cells = Column(column.cells.take(rows)).text()
        return are_plain(cells) or 2 * sum(map(is_number, cells.to_pylist())) >= len(cells)

    def numbers(self, names: Sequence[str], remedy: str = "", *, blanks: bool = False) -> NDArray[np.float32]:
        """(rows, names), all finite but for `blanks`, which are NaN. `remedy` ends the message about any other cell."""
        return self.numbers_and_formats(names, remedy, blanks=blanks)[0]

    def numbers_and_formats(
        self,
        names: Sequence[str],
        remedy: str = "",
        *,
        blanks: bool = False,
        decimal: str | None = None,
        trained: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> tuple[NDArray[np.float32], dict[str, NumberFormat]]:
        """As `numbers`, and how each column writes them, as JSON values.

        Give those back as `trained`, and new rows are read in the same way. `decimal` is "." or ",", if it is known.
        """
        columns = {name: self._column(name) for name in names}
        values, formats = NumberReader(columns, self._place, remedy, blanks, decimal, trained or {}).read(
            len(self)
        )
        if len(columns) < len(names):  # a column was asked for twice
            values = values[:, [[*columns].index(name) for name in names]]
        return values, formats

    def edited(self, name: str, cells: Mapping[int, str | None]) -> bytes:
        """The file that it was read from, with these rows' cells in one column changed. None drops a row."""
        if self._file is None:
            raise UsageError(f"{self.path} was not read from one file, so it cannot be written back.")
        position, file = self._required_position(name), self._file
        edits = {int(file.lines[row]): cell for row, cell in cells.items()}
        if not edits:
            return self.path.read_bytes()
        if file.sheet:
            return edited_sheet(self.path, file.sheet, position, edits)
        if file.separator:
            spellings = self._spellings(name)
            spelled = {line: cell and spellings.get(cell, guarded(cell)) for line, cell in edits.items()}
            content = edited_csv(read_bytes(self.path), file.separator, position, spelled, quoted=file.quoted)
        else:
            content = edited_json(read_bytes(self.path), self.names[position], edits)
        return gzip.compress(content, mtime=0) if is_gzipped(self.path) else content

    def _spellings(self, name: str) -> dict[str, str]:
        """By class: how the column writes it, as 1.0 for 1 or ['spam'] for spam."""
        cells = [cell.strip() for cell in self._column(name).text().unique().to_pylist()]
        spellings = {class_name(unguarded(cell)): cell for cell in reversed(cells)}
        return spellings | {unguarded(cell): cell for cell in cells}

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(folded(name), []).append(position)
        return positions

    def _position(self, name: str) -> int | None:
        alike = self._positions.get(folded(name), [])
        alike = [position for position in alike if self.names[position] == name] or alike
        if len(alike) > 1:
            raise UsageError(f"{self.path} has {len(alike)} columns named '{name}'. Rename all but one.")
        return alike[0] if alike else None

    def _required_position(self, name: str) -> int:
        if (position := self._position(name)) is None:
            raise UsageError(f"{self.path} has no column '{name}'. {suggestion(name, self.names)}")
        return position

    def _column(self, name: str) -> Column:
        return self._columns[self._required_position(name)]

    def _column_or_blanks(self, name: str) -> Column:
        return self._column(name) if self.find(name) else Column.of(pa.nulls(len(self)))


def _names(header: Sequence[str]) -> tuple[str, ...]:
    return tuple(unguarded(name).strip() for name in header)


def _line(path: Path, lines: Sequence[int] | NDArray[np.int64], row: int) -> str:
    return f"line {lines[row]} of {path}"


def _row_of_sheet(path: Path, sheet: str, numbers: Sequence[int], row: int) -> str:
    return f"row {numbers[row]} of the sheet '{sheet}' in {path}"


def _row_from_0(path: Path, row: int) -> str:
    return f"row {row} of {path}"


def _place_among(places: Sequence[Place], starts: NDArray[np.int64], row: int) -> str:
    index = int(np.searchsorted(starts, row, "right")) - 1
    return places[index](row - int(starts[index]))
