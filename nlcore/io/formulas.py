"""CSV text in which a spreadsheet takes names as text, and never runs them as formulas."""

import csv
import io
import re
from collections.abc import Iterable

_FORMULA = ("=", "+", "-", "@", "\t", "\r", "'")


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    for row in rows:
        writer.writerow(guarded(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue()


def guarded(cell: str) -> str:
    """With an apostrophe before what would be a formula."""
    formula = cell.startswith(_FORMULA) and not re.fullmatch(r"[+-]\d+(\.\d+)?", cell)
    return f"'{cell}" if formula else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell.startswith(_FORMULA, 1) else cell
