"""CSV files: read as people save them, and written so that a spreadsheet takes names as text."""

import csv
import io
import re
import statistics
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nlcore.errors import UsageError, suggestion

MOST_ROWS = 20_000_000
MOST_BYTES = 8 * 2**30
_LINES_SURVEYED = 60
_CELLS_A_CHUNK = 500_000
_FORMULA = r"[=+\-@\t\r']"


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
    """A CSV file in UTF-8, with any common separator, a title above its header, or empty rows.

    Every cell is text until `numbers` is asked for. Each method raises `UsageError` with the line at fault.
    """

    path: Path
    names: tuple[str, ...]
    _columns: Sequence[pa.ChunkedArray]
    _lines: NDArray[np.int64]
    _separator: str

    @staticmethod
    def read(path: Path, expected: Iterable[str] = ()) -> "Table":
        """The header is the first full row that has one of the `expected` names, if any has."""
        try:
            _require_within_limits(path)
            with path.open(encoding="utf-8-sig", newline="") as file:
                return _parse(path, file, {_folded(name) for name in expected})
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        except UnicodeError:
            raise UsageError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None

    def __len__(self) -> int:
        return len(self._lines)

    def place(self, row: int) -> str:
        """Where a row is, in words for a message."""
        return f"line {self._lines[row]} of {self.path}"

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
        return self._columns[position]

    def text(self, name: str, most: int | None = None) -> list[str]:
        """A column's cells, or the first `most`, with any spaces around them."""
        return [_unguarded(cell) for cell in self._column(name)[:most].to_pylist()]

    def numbers(self, names: Sequence[str], remedy: str = "") -> NDArray[np.float32]:
        """(rows, names), all finite. `remedy` ends the message about a cell that is no number."""
        columns = [self._column(name) for name in names]
        decimal_commas = self._has_decimal_commas(columns)
        values = np.empty((len(self), len(names)), np.float32, order="F")
        for index, (name, column) in enumerate(zip(names, columns, strict=True)):
            cells = pc.utf8_trim_whitespace(column)
            cells = pc.replace_substring(cells, ",", ".") if decimal_commas else cells
            try:
                values[:, index] = cells.cast(pa.float32()).to_numpy()
            except pa.ArrowInvalid:
                values[:, index] = [_number(cell) for cell in cells.to_pylist()]
            if len(faults := np.flatnonzero(~np.isfinite(values[:, index]))):
                cell = column[faults[0]].as_py().strip()
                if (
                    re.fullmatch(r"[+-]?\d+([.,\s]\d+)+", cell)
                    and not cell.replace(".", "", 1).lstrip("+-").isdigit()
                ):
                    remedy = "Use one decimal mark throughout the file, and no thousands separators."
                raise UsageError(
                    f"Column '{name}' in {self.place(faults[0])} is {repr(cell) if cell else 'empty'}, where a "
                    f"finite number belongs. Correct it, or remove the row. {remedy}".strip()
                )
        return np.ascontiguousarray(values)

    def _has_decimal_commas(self, columns: Sequence[pa.ChunkedArray]) -> bool:
        def any_cell(pattern: str) -> bool:
            return any(pc.any(pc.match_substring_regex(column, pattern)).as_py() for column in columns)

        if not any(pc.any(pc.match_substring(column, ",")).as_py() for column in columns):
            return False
        # Unless semicolons give the convention away, 1,234 alone may be a thousand or one.
        unlike_thousands = r"^\s*[+-]?(0,\d+|\d{4,},\d+|\d+,(\d{1,2}|\d{4,}|\d+[eE][+-]?\d+))\s*$"
        return not any_cell(r"^\s*[+-]?\d*\.\d") and (self._separator == ";" or any_cell(unlike_thousands))


def _number(cell: str) -> float:
    try:
        return float(
            {"true": "1", "false": "0"}.get(
                cell.lower(), unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
            )
        )
    except ValueError:
        return np.nan


def _require_within_limits(path: Path) -> None:
    if (size := path.stat().st_size) > MOST_BYTES:
        raise UsageError(f"{path} is larger than {MOST_BYTES >> 30} GiB. Save it as Parquet.")
    if size > MOST_ROWS:
        with path.open("rb") as file:
            lines = sum(chunk.count(b"\n") for chunk in iter(partial(file.read, 2**24), b""))
        if lines > MOST_ROWS + _LINES_SURVEYED:
            raise UsageError(
                f"{path} has {lines:,} lines, and nl takes up to {MOST_ROWS:,} rows. Use a part."
            )


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _survey(lines: list[str], separator: str, expected: set[str]) -> tuple[tuple[float, ...], int]:
    """How well this separator explains the lines, and which line it takes for the header."""
    parsed = enumerate(next(csv.reader([line], delimiter=separator), []) for line in lines)
    rows = {index: row for index, row in parsed if _filled(row)}
    usual = statistics.median_high([*map(_filled, rows.values())] or [0])
    named = [i for i, row in rows.items() if expected & {*map(_folded, row)} and 2 * _filled(row) > usual]
    full = [i for i, row in rows.items() if _filled(row) >= usual - (not row[0].strip())]
    if not (candidates := named or full):
        return (0, 0, 0), 0
    width = len(rows[candidates[0]])
    alike = statistics.fmean(len(row) == width for index, row in rows.items() if index >= candidates[0])
    return (bool(named), alike * (width > 1), width), candidates[0]


def _parse(path: Path, file: io.TextIOBase, expected: set[str]) -> Table:
    opening = list(islice(file, _LINES_SURVEYED))
    if not "".join(opening).strip(",;| \t\r\n"):
        raise UsageError(f"{path} is empty. Give it a header, and a row for each sample.")
    try:
        surveys = {separator: _survey(opening, separator, expected) for separator in ",;\t|"}
    except csv.Error as error:
        raise UsageError(f"{path} is not a CSV file ({error}). Save it as 'CSV UTF-8'.") from None
    separator = max(surveys, key=lambda separator: surveys[separator][0])
    skipped = surveys[separator][1]
    file.seek(0)
    rows = _rows(path, islice(file, skipped, None), separator, skipped, f"{separator} " in opening[skipped])
    header = next(rows)[1]
    while not header[-1].strip():
        header.pop()
    chunks: list[list[pa.Array]] = [[] for _ in header]
    lines: list[int] = []
    while chunk := list(islice(rows, max(1, _CELLS_A_CHUNK // len(header)))):
        # Files that were joined end to end repeat their header.
        body = {line: _fitted(path, line, row, len(header)) for line, row in chunk if row != header}
        lines += body
        for column, cells in zip(chunks, zip(*body.values(), strict=True), strict=False):
            column.append(pa.array(cells, pa.string()))
    names = tuple(_unguarded(name).strip() for name in header)
    return Table(
        path, names, [pa.chunked_array(column, pa.string()) for column in chunks], np.array(lines), separator
    )


def _rows(
    path: Path, lines: Iterable[str], separator: str, skipped: int, spaced: bool
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    line = skipped + 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(
            f"Line {line} of {path} cannot be read ({error}). Check its quotation marks."
        ) from None


def _fitted(path: Path, line: int, row: list[str], width: int) -> list[str]:
    if len(row) == width:
        return row
    if _filled(row[width:]):
        raise UsageError(
            f"Line {line} of {path} has {len(row)} cells, but the header has {width}. "
            "Name every column, and put quotation marks around a cell that holds the separator."
        )
    return row[:width] + [""] * (width - len(row))
