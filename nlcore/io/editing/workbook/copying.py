"""The steps from a workbook to its edited copy."""

import io
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl

from nlcore.api import UsageError
from nlcore.io.editing.edits import Edits
from nlcore.io.editing.workbook.checks import require_movable_rows, require_no_formulas, require_plain_parts
from nlcore.io.editing.workbook.following import SheetMover, move_names
from nlcore.io.editing.workbook.grid import Grid, shared_strings_of
from nlcore.io.editing.workbook.package import Package, UncopyableError, descendants, new_element, relation_id
from nlcore.io.editing.workbook.references import Renumbering


def edited_workbook(path: Path, title: str, column: int, edits: Edits) -> bytes:
    """`column` counts from 1."""
    try:
        return _edited(path.read_bytes(), title, column, edits)
    except UncopyableError as obstacle:
        raise UsageError(
            f"{path} has {obstacle}, which a corrected copy would get wrong. Paste the values of the sheet "
            f"'{title}' into a new workbook or save it as CSV, and apply to that. Or train on this file with "
            "`nl run --labels`."
        ) from None


def _edited(content: bytes, title: str, column: int, edits: Edits) -> bytes:
    package = Package(content)
    require_plain_parts(package)
    (workbook,) = package.related("", "officeDocument")
    relations = package.relations(workbook)
    parts = {
        sheet.attrib["name"]: relations[relation_id(sheet) or ""].part
        for sheet in descendants(package.read(workbook), "sheet")
    }
    dropped = [row for row, label in edits.items() if label is None]
    for name, part in parts.items():
        require_no_formulas(name, package.edit(part))
        if dropped:
            require_movable_rows(package, part, package.edit(part), edited=name == title)

    sheet = package.edit(parts[title])
    strings_before = shared_strings_of(sheet)
    grid = Grid(sheet)
    labels = {row: label for row, label in edits.items() if label is not None}
    values = _values(content, title, column) if labels else {}
    examples = grid.label_cells(column, values, set(labels.values()))
    heirs = grid.divide_merged(column, edits)
    for row, label in labels.items():
        grid.fill(row, column, examples[label])
    numbers = Renumbering(title, dropped)
    grid.drop_rows(numbers)

    if dropped:
        move_names(package.edit(workbook), numbers)
        for name, part in parts.items():
            SheetMover(package, part, numbers, name == title, heirs).move()
    unused = strings_before.difference(*(shared_strings_of(package.edit(part)) for part in parts.values()))
    for part in package.related(workbook, "sharedStrings"):
        _erase_strings(package, part, unused)
    return package.saved()


def _values(content: bytes, title: str, column: int) -> dict[int, Any]:
    """One column's values by row, as the reader of tables sees them."""
    with (
        warnings.catch_warnings(action="ignore"),  # they say what openpyxl would drop if it saved the file
        closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as book,
    ):
        sheet = book[title]
        sheet.reset_dimensions()
        rows = sheet.iter_rows(min_col=column, max_col=column, values_only=True)
        return {number: row[0] for number, row in enumerate(rows, 1) if row}


def _erase_strings(package: Package, part: str, unused: set[int]) -> None:
    """Texts are kept apart from the cells, and those of a row that is left out must not stay in the file."""
    strings = package.edit(part)
    for key in ("count", "uniqueCount"):  # both are optional
        strings.attrib.pop(key, None)
    for place in unused:
        strings[place][:] = [new_element(strings, "t")]
