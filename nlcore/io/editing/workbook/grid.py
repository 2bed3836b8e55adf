"""The cells of the edited sheet: new labels, merged ranges, and rows that go."""

import copy
import datetime
from collections.abc import Mapping
from itertools import groupby
from typing import Any
from xml.etree.ElementTree import Element

from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries

from nlcore.io.editing.edits import Edits, LabelColumn
from nlcore.io.editing.workbook.package import children, descendants, new_element, set_children, tag_of
from nlcore.io.editing.workbook.references import Renumbering


class Grid:
    """Rows and columns count from 1, and rows keep their old numbers until `drop_rows`."""

    def __init__(self, sheet: Element) -> None:
        self._sheet = sheet
        (self._data,) = children(sheet, "sheetData")
        self._columns = [column for listing in children(sheet, "cols") for column in listing]
        self._rows: dict[int, Element] = {}
        number = 0
        for row in self._data:  # a row or a cell that gives no place follows the one before it
            number = int(row.get("r", number + 1))
            self._rows[number] = row
            column = 0
            for cell in children(row, "c"):
                column = _column_of(cell) if "r" in cell.attrib else column + 1
                cell.set("r", _address(number, column))

    def _cell(self, number: int, column: int) -> Element:
        """One that is missing is added, in the style that its place was shown in."""
        row = self._rows.setdefault(number, new_element(self._data, "row"))
        before = [cell for cell in children(row, "c") if _column_of(cell) <= column]
        if before and _column_of(before[-1]) == column:
            return before[-1]
        cell = new_element(row, "c", r=_address(number, column))
        for each in self._columns:
            if int(each.attrib["min"]) <= column <= int(each.attrib["max"]):
                cell.set("s", each.get("style", "0"))
        if row.get("customFormat") in ("1", "true"):
            cell.set("s", row.get("s", "0"))
        row.insert(len(before), cell)
        row.attrib.pop("spans", None)
        return cell

    def label_cells(self, column: int, values: Mapping[int, Any], labels: set[str]) -> dict[str, Element]:
        """For each label, a cell to copy. It has a style only where that makes the value what it is."""
        others = LabelColumn(values)
        cells = {}
        for label in labels:
            if (row := others.example_row(label)) is None:
                cells[label] = self._cell_of(others.new_value(label))
                continue
            cells[label] = copy.deepcopy(self._cell(row, column))
            if not isinstance(values[row], datetime.date | datetime.time | datetime.timedelta):
                cells[label].attrib.pop("s", None)
        return cells

    def _cell_of(self, value: Any) -> Element:
        if not isinstance(value, str):
            cell = new_element(self._data, "c", t="b" if isinstance(value, bool) else "n")
            cell.append(new_element(cell, "v"))
            cell[0].text = str(int(value) if isinstance(value, bool) else value)
            return cell
        cell = new_element(self._data, "c", t="inlineStr")
        cell.append(new_element(cell, "is"))
        cell[0].append(new_element(cell, "t", **{"xml:space": "preserve"}))
        cell[0][0].text = value
        return cell

    def fill(self, row: int, column: int, example: Element) -> None:
        cell = self._cell(row, column)
        cell[:] = [copy.deepcopy(content) for content in example if tag_of(content) != "f"]
        cell.set("t", example.get("t", "n"))
        if "s" in example.attrib:
            cell.set("s", example.attrib["s"])

    def divide_merged(self, column: int, edits: Edits) -> dict[str, str]:
        """Cuts merged ranges where labels will differ, and gives each piece the range's value.

        It returns the cells that take the place of a range's first cell, where that one's row is left out.
        """
        heirs = {}
        for listing in children(self._sheet, "mergeCells"):
            pieces = []
            for merged in listing:
                left, top, right, bottom = range_boundaries(merged.attrib["ref"])
                kept = [row for row in range(top, bottom + 1) if edits.get(row, "") is not None]
                labels = edits if left <= column <= right else {}
                first_cell = copy.deepcopy(self._cell(top, left))
                if kept and kept[0] != top:
                    heirs[_address(top, left)] = _address(kept[0], left)
                for label, run in groupby(kept, labels.get):
                    rows = list(run)
                    # A label that is not in the range's first column would stay covered.
                    uncovered = label is not None and column != left
                    for row in rows if uncovered else rows[:1]:
                        self.fill(row, left, first_cell)
                    if not uncovered and (len(rows) > 1 or left < right):
                        area = f"{_address(rows[0], left)}:{_address(rows[-1], right)}"
                        pieces.append(new_element(listing, "mergeCell", ref=area))
            set_children(listing, pieces)
            if not pieces:
                self._sheet.remove(listing)
        return heirs

    def drop_rows(self, numbers: Renumbering) -> None:
        kept = []
        for number, row in sorted(self._rows.items()):
            if (new_number := numbers.row(number)) is None:
                continue
            row.set("r", str(new_number))
            for cell in children(row, "c"):
                cell.set("r", cell.attrib["r"].rstrip("0123456789") + str(new_number))
            kept.append(row)
        self._data[:] = kept


def shared_strings_of(sheet: Element) -> set[int]:
    """The places in the workbook's list of texts that this sheet's cells use."""
    cells = (cell for cell in descendants(sheet, "c") if cell.get("t") == "s")
    return {int(value.text) for cell in cells for value in children(cell, "v") if value.text}


def _address(row: int, column: int) -> str:
    return f"{get_column_letter(column)}{row}"


def _column_of(cell: Element) -> int:
    return int(coordinate_to_tuple(cell.attrib["r"])[1])
