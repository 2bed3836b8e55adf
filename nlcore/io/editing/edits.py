"""What the formats share: the edits, and how a column writes each class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import Any

Edits = Mapping[int, str | None]
"""By a row's line from 1, or its place in a list from 0: the new cell, or None to drop the row."""

_WHOLE_WITH_ZEROS = re.compile(r"([+-]?\d+)(\.0+)")


class LabelColumn:
    """The typed cells of a column of labels, by row. A new label is written as the others of its class are."""

    def __init__(self, cells: Mapping[int, Any]) -> None:
        self._cells = {row: cell for row, cell in cells.items() if _text(cell)}
        first_rows: dict[str, int] = {}
        for row, cell in self._cells.items():
            first_rows.setdefault(repr(cell), row)
        self._examples: dict[str, int] = {}
        for spelling, _ in Counter(map(repr, self._cells.values())).most_common():
            row = first_rows[spelling]
            self._examples.setdefault(_text(self._cells[row]), row)
        for name, row in list(self._examples.items()):
            if whole := _WHOLE_WITH_ZEROS.fullmatch(name):
                self._examples.setdefault(whole[1], row)
        # A tie goes to the later rows, since a sheet's first cells are its title and header.
        forms = Counter(_form(cell) for cell in reversed(self._cells.values()))
        self._usual_form = forms.most_common(1)[0][0] if forms else (False, str, "")

    def example_row(self, label: str) -> int | None:
        """A row that holds this class, in its most common spelling."""
        return self._examples.get(_text(label))

    def new_value(self, label: str) -> Any:
        """A class that no row holds, in the form that most cells have."""
        listed, kind, zeros = self._usual_form
        whole = re.fullmatch(r"-?(0|[1-9]\d*)", label)
        value: Any = label
        if kind is bool and label.lower() in ("true", "false"):
            value = label.lower() == "true"
        elif kind in (int, float) and whole:
            value = kind(label)
        elif kind in (int, float) and re.fullmatch(r"-?(0|[1-9]\d*)\.\d+", label):
            value = float(label)
        elif whole:
            value = label + zeros
        return [value] if listed else value


def _unlisted(cell: Any) -> Any:
    return cell[0] if isinstance(cell, list) and len(cell) == 1 else cell


def _text(cell: Any) -> str:
    value = _unlisted(cell)
    if value is None or value == [] or value != value:
        return ""
    return unicodedata.normalize("NFC", str(value).strip())


def _form(cell: Any) -> tuple[bool, type, str]:
    """Whether a cell is a list, the type of its value, and the zeros of a text such as 1.0."""
    whole = _WHOLE_WITH_ZEROS.fullmatch(_text(cell))
    return isinstance(cell, list), type(_unlisted(cell)), whole[2] if whole else ""
