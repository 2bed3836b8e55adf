"""Reads a sheet of an .xlsx workbook as columns."""

import io
import re
import warnings
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import attrs

from nlcore.api import UsageError
from nlcore.io.columns import Column, text_of
from nlcore.io.files import read_bytes
from nlcore.io.header import ROWS_SURVEYED, find_header, folded, trimmed

SHEET_SUFFIXES = (".xlsx", ".xlsm")
_MOST_UNPACKED = 2**30
_MERGED_RANGE = rb'<(?:\w+:)?mergeCell\s+ref="([A-Z]+\d+:[A-Z]+\d+)"'


@attrs.frozen(eq=False)
class Sheet:
    title: str
    header: list[str]
    columns: list[Column]
    numbers: list[int]
    """Each row's number, as the workbook shows it."""


@attrs.frozen(eq=False)
class _Grid:
    title: str
    rows: dict[int, list[Any]]
    """Those that are not blank, by their number."""
    percent_columns: set[int]
    merged: list[tuple[int, int, int]]
    """Of each merged range: its first column from 0, and its first and last row."""


def read_sheet(path: Path, expected: set[str]) -> Sheet | None:
    """The first visible sheet that has one of these column names. None if it has no cell."""
    with warnings.catch_warnings(action="ignore"):  # of what openpyxl would lose if it saved the workbook
        grid = _read_grid(path, expected)
    if not grid.rows:
        return None
    opening = {number: [*map(text_of, row)] for number, row in islice(grid.rows.items(), ROWS_SURVEYED)}
    _, first = find_header(expected, opening)
    header = trimmed(opening[first])
    for number, row in grid.rows.items():
        if number > first and len(row) > len(header):
            raise UsageError(
                f"Row {number} of the sheet '{grid.title}' in {path} has {len(row)} cells, but the header has "
                f"{len(header)}. Name every column."
            )
    body = {
        number: row + [None] * (len(header) - len(row))
        for number, row in grid.rows.items()
        if number > first and row != grid.rows[first]  # sheets that were pasted together repeat their header
    }
    _fill_merged_cells(body, grid.merged)
    columns = [
        attrs.evolve(
            _column([row[index] for row in body.values()]), shown_as_percent=index in grid.percent_columns
        )
        for index in range(len(header))
    ]
    return Sheet(grid.title, header, columns, [*body])


def _column(values: list[Any]) -> Column:
    """Arrow would take a plain number among dates for one of them, so dates go as text."""
    return Column.of([value if isinstance(value, int | float | None) else text_of(value) for value in values])


def _fill_merged_cells(rows: dict[int, list[Any]], merged: Sequence[tuple[int, int, int]]) -> None:
    """A cell that spans several rows holds for each of them."""
    numbers = [*rows]
    for column, top, bottom in merged:
        if top in rows and column < len(rows[top]):
            for number in numbers[bisect_right(numbers, top) : bisect_right(numbers, bottom)]:
                rows[number][column] = rows[top][column]


def _read_grid(path: Path, expected: set[str]) -> _Grid:
    from openpyxl.reader.excel import ExcelReader  # slow to import
    from openpyxl.utils import range_boundaries

    def has_header(sheet: Any) -> bool:
        rows = sheet.iter_rows(max_row=ROWS_SURVEYED, values_only=True)
        return any(folded(str(cell)) in expected for row in rows for cell in row)

    content = io.BytesIO(read_bytes(path))
    try:
        if sum(member.file_size for member in ZipFile(content).infolist()) > _MOST_UNPACKED:
            raise UsageError(
                f"{path} unpacks to more than {_MOST_UNPACKED >> 30} GiB. Save the sheet as CSV."
            )
        reader = ExcelReader(content, read_only=True, data_only=True)
        reader.read()
        with closing(reader.wb) as book:
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in sheets:
                sheet.reset_dimensions()  # some programs state them wrongly
            sheet = next(filter(has_header, sheets), sheets[0])
            # openpyxl's streaming mode passes over merged ranges, and its other mode needs many times the memory.
            parts = {entry.name: relation.target for entry, relation in reader.parser.find_sheets()}
            ranges = re.findall(_MERGED_RANGE, reader.archive.read(parts[sheet.title]))
            corners = (range_boundaries(each.decode()) for each in ranges)
            merged = [(left - 1, top, bottom) for left, top, _, bottom in corners]
            return _Grid(sheet.title, *_cells_of(sheet), merged)
    except UsageError:
        raise
    except Exception as error:  # the parser raises nearly any type on a damaged file
        raise UsageError(
            f"Cannot read {path} as a workbook ({error}). Save it as .xlsx, with no password."
        ) from None


def _cells_of(sheet: Any) -> tuple[dict[int, list[Any]], set[int]]:
    """The rows that are not blank, and the columns in which most numbers are shown as percentages."""
    rows: dict[int, list[Any]] = {}
    percent_lead: dict[int, int] = {}
    for number, cells in enumerate(sheet.iter_rows(), 1):
        values = [cell.value for cell in cells]
        while values and (values[-1] is None or not str(values[-1]).strip()):
            values.pop()
        if values:
            rows[number] = values
        for index, value in enumerate(values):
            if isinstance(value, int | float):
                vote = 1 if _is_percent(cells[index].number_format) else -1
                percent_lead[index] = percent_lead.get(index, 0) + vote
    return rows, {index for index, lead in percent_lead.items() if lead > 0}


@cache
def _is_percent(number_format: str) -> bool:
    """A quoted or escaped sign is only printed, and does not scale the value."""
    return "%" in re.sub(r'"[^"]*"|\\.', "", number_format)
