"""The one CSV reader. It finds the separator and the first row, and pyarrow parses the rest as text."""

import codecs
import csv
import re
from collections.abc import Callable
from functools import cache, partial
from itertools import islice
from pathlib import Path

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from nlcore.api import UsageError
from nlcore.io.files import read_bytes, require_width
from nlcore.io.header import ROWS_SURVEYED, filled_count, find_header, trimmed
from nlcore.io.numerals import is_number

_LONGEST_SURVEYED = 4000
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
_LINE_BREAK = r"\r\n|\r|\n"

Survey = Callable[[dict[int, list[str]]], tuple[tuple[float, ...], int]]
"""From the opening rows that are not blank, by line: how well a separator explains them, and the first to read."""


@attrs.frozen(eq=False)
class Cells:
    """The rows that are not blank, filled up to one width."""

    separator: str
    quoted: bool
    """Whether quotation marks enclose cells. In many tab-separated files they are characters like any other."""
    columns: list[pa.ChunkedArray]
    lines: NDArray[np.int64]
    """The line on which each row starts."""

    def row(self, index: int) -> list[str]:
        return [column[index].as_py() for column in self.columns]

    def without(self, rows: NDArray[np.int64]) -> "Cells":
        kept = np.isin(np.arange(len(self.lines)), rows, invert=True)
        sliced = kept[1:].all()  # the usual case needs no copy
        columns = [column[len(rows) :] if sliced else column.filter(kept) for column in self.columns]
        return attrs.evolve(self, columns=columns, lines=self.lines[kept])


def read_csv(path: Path, expected: set[str]) -> tuple[list[str], Cells] | None:
    """The header and the rows below it. None for a file without a cell."""
    cells = _read_cells(path, ",;\t|", partial(find_header, expected))
    if cells is None:
        return None
    header = trimmed(cells.row(0))
    for column in reversed(cells.columns[len(header) :]):
        row = pc.index(pc.not_equal(pc.utf8_trim_whitespace(column), ""), True).as_py()
        if row >= 0:
            raise UsageError(
                f"Line {cells.lines[row]} of {path} has {len(trimmed(cells.row(row)))} cells, but the header has "
                f"{len(header)}. Name every column, and put quotation marks around a cell that holds the separator."
            )
    headers = np.arange(len(cells.lines))  # files that were joined end to end repeat theirs
    for name, column in zip(header, cells.columns, strict=False):
        headers = headers[pc.equal(column.take(headers), name).to_numpy()]
    return header, attrs.evolve(cells, columns=cells.columns[: len(header)]).without(headers)


def read_grid(path: Path) -> dict[int, list[str]]:
    cells = _read_cells(path, ";\t ,", _count_numbers)
    return {int(line): trimmed(cells.row(row)) for row, line in enumerate(cells.lines)} if cells else {}


def _count_numbers(rows: dict[int, list[str]]) -> tuple[tuple[float, ...], int]:
    """The survey of a grid. A row of one cell above the rest is a title."""
    cells = (cell.strip() for row in rows.values() for cell in row)
    first = next((line for line, row in rows.items() if filled_count(row) > 1), min(rows))
    return (sum(is_number(cell) for cell in cells if " " not in cell.rstrip(" %")),), first


def _read_cells(path: Path, separators: str, survey: Survey) -> Cells | None:
    try:
        content = read_bytes(path).removeprefix(codecs.BOM_UTF8)
        records = {separator: _opening_records(content, separator) for separator in separators}
        readings = {separator: _rows_of(records[separator], separator) for separator in separators}
        if not all(readings.values()):
            return None
        separator = max(readings, key=lambda separator: survey(readings[separator])[0])
        first = survey(readings[separator])[1]
        width = max(len(row) for line, row in readings[separator].items() if line >= first)
        require_width(width, str(path))
        opening = records[separator][first]
        spaced = separator == " " or f"{separator} ".encode() in opening[0]
        return _parsed(path, content[opening.start() :], separator, spaced, first + 1, width)
    except (UnicodeError, csv.Error, pa.ArrowInvalid) as error:
        what = "UTF-8 text" if re.search("(?i)utf-?8", str(error)) else f"a CSV file ({error})"
        raise UsageError(f"{path} is not {what}. Save it as 'CSV UTF-8'.") from None


def _edge(separator: str) -> bytes:
    return re.escape(separator).encode() + rb"\r\n"


def _opening_records(content: bytes, separator: str) -> dict[int, re.Match[bytes]]:
    """By their first line, from 0. A quoted cell may hold line breaks."""
    cell = rb"(?: *+%b(?![^%b])|[^%b]*+)" % (_QUOTED, _edge(separator), _edge(separator))
    record = rb"%b(?:%b%b)*+(?:\r\n?|\n|\Z)" % (cell, re.escape(separator).encode(), cell)
    records, line = {}, 0
    for match in islice(re.finditer(record, content), ROWS_SURVEYED):
        records[line] = match
        line += len(match[0].splitlines())
    return records


def _rows_of(records: dict[int, re.Match[bytes]], separator: str) -> dict[int, list[str]]:
    """Those that are not blank. Python's reader refuses a long cell, so a short one stands in for it."""

    def row(record: bytes) -> list[str]:
        record = re.sub(_QUOTED, lambda cell: cell[0] if len(cell[0]) < _LONGEST_SURVEYED else b'"x"', record)
        cells = (cell if len(cell) < _LONGEST_SURVEYED else "x" for cell in record.decode().split(separator))
        return next(csv.reader([separator.join(cells)], delimiter=separator, skipinitialspace=True), [])

    rows = {line: row(record[0]) for line, record in records.items()}
    return {line: cells for line, cells in rows.items() if "".join(cells).strip()}


def _parsed(path: Path, content: bytes, separator: str, spaced: bool, first_line: int, width: int) -> Cells:
    edge = _edge(separator)
    if spaced:
        content = re.sub(rb"((?<![^%b ])%b)|(?<![^%b]) +" % (edge, _QUOTED, edge), rb"\1", content)
    # pyarrow would let a stray quotation mark swallow the rows after it.
    sound = re.match(
        rb'(?:[^"]++|(?<![^%b])%b(?![^%b])|(?<=[^%b])")*+' % (edge, _QUOTED, edge, edge), content
    )
    assert sound
    if sound.end() < len(content):
        stray_line: int | None = first_line + len(re.findall(_LINE_BREAK.encode(), sound[0]))
        joins_cells = True
    else:
        cells = _cells(content, separator, width, first_line, quoted=True)
        stray_line = _line_that_swallows_rows(cells) if b'"' in content else None
        joins_cells = separator == "\t" and any(
            pc.any(pc.match_substring(column, separator)).as_py() for column in cells.columns
        )
    if separator == "\t" and joins_cells and _has_one_width(content):
        return _cells(content, separator, width, first_line, quoted=False)
    if stray_line:
        raise UsageError(
            f"Line {stray_line} of {path} cannot be read. Check its quotation marks: in a cell that starts with one, "
            "double each, and enclose the cell in two more."
        )
    return cells


def _has_one_width(content: bytes) -> bool:
    """Whether every line is a whole row of tab-separated cells, if quotation marks mean nothing."""
    return len({line.count(b"\t") for line in content.splitlines() if line.strip()}) == 1


def _line_that_swallows_rows(cells: Cells) -> int | None:
    """Where two stray quotation marks have made one cell of several rows.

    A text may have line breaks too, but its lines do not each have the table's width, with a value of the same
    other column, such as a label, in its place.
    """

    @cache
    def values_of(index: int) -> set[str]:
        return set(cells.columns[index].unique().to_pylist()) - {""}

    width = len(cells.columns)
    for index, column in enumerate(cells.columns):
        breaks = pc.count_substring_regex(column, r"[\r\n]+").to_numpy()
        separators = pc.count_substring(column, cells.separator).to_numpy()
        for row in np.flatnonzero((breaks > 0) & (separators == breaks * (width - 1))).tolist():
            lines = re.split(_LINE_BREAK, cells.separator.join(cells.row(row)))
            rows = [line.split(cells.separator) for line in lines if line]
            if len(rows) > 1 and all(len(each) == width for each in rows):
                others = (other for other in range(width) if other != index)
                if any(all(each[other] in values_of(other) for each in rows) for other in others):
                    return int(cells.lines[row])
    return None


def _cells(content: bytes, separator: str, width: int, first_line: int, quoted: bool) -> Cells:
    columns = _columns(content if content.endswith(b"\n") else content + b"\n", separator, width, quoted)
    blank = rows = np.arange(len(columns[0]))
    for column in columns:
        blank = blank[pc.equal(pc.utf8_trim_whitespace(column.take(blank)), "").to_numpy()]
    breaks = np.zeros_like(rows)
    for column in columns if b'"' in content else ():
        breaks += pc.count_substring_regex(column, _LINE_BREAK).to_numpy()
    return Cells(separator, quoted, columns, first_line + rows + np.cumsum(breaks) - breaks).without(blank)


def _columns(content: bytes, separator: str, width: int, quoted: bool) -> list[pa.ChunkedArray]:
    """pyarrow takes one width, so other rows are filled up and read again."""
    uneven: list[arrow_csv.InvalidRow] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    def read(text: bytes, width: int) -> pa.Table:
        names = [str(index) for index in range(width)]
        return arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            arrow_csv.ParseOptions(
                delimiter=separator,
                quote_char='"' if quoted else False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    table = read(content, width)
    if uneven:
        width = max(width, *(row.actual_columns for row in uneven))
        numbers = [row.number - 1 for row in uneven]
        even = np.delete(np.arange(len(table) + len(uneven)), numbers)
        filled = "".join(f"{row.text}{separator * (width - row.actual_columns)}\n" for row in uneven)
        table = pa.concat_tables([table, read(filled.encode(), width)], promote_options="default")
        table = table.take(np.concatenate([even, numbers]).argsort())
    return [column.fill_null("") for column in table.columns]
