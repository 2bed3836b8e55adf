"""Edits to an .xlsx workbook.

They are made in its XML, so whatever they do not touch stays as it is. Saving with openpyxl would round numbers
to 16 digits, and drop all that it has no model of.
"""

from pathlib import Path

from nlcore.io.editing.edits import Edits


def edited_sheet(path: Path, title: str, column: int, edits: Edits) -> bytes:
    """`column` counts from 0."""
    from nlcore.io.editing.workbook.copying import edited_workbook  # openpyxl is slow to import

    return edited_workbook(path, title, column + 1, edits) if edits else path.read_bytes()
