"""Edits to a CSV file, which keeps every other byte."""

import re

from nlcore.api import UsageError
from nlcore.io.editing.edits import Edits


def edited_csv(content: bytes, separator: str, column: int, edits: Edits, quoted: bool = True) -> bytes:
    """Unless the file is `quoted`, a quotation mark is an ordinary character."""
    mark = separator.encode()
    plain_cell = rb"[^%b\r\n]*+" % re.escape(mark)
    cell = re.compile(rb' *"(?:[^"]|"")*+"|' + plain_cell if quoted else plain_cell)
    line_starts = [0, *(end.end() for end in re.finditer(rb"\r\n?|\n", content))]
    spaced = content.startswith(b" ", content.find(mark) + 1)
    parts: list[bytes] = []
    done = 0
    for line, new in sorted(edits.items()):
        cells = [next(cell.finditer(content, line_starts[line - 1]))]
        while content.startswith(mark, cells[-1].end()):
            cells.append(next(cell.finditer(content, cells[-1].end() + 1)))
        start = end = cells[-1].end()
        if new is None:
            start = line_starts[line - 1]
            end += 2 if content.startswith(b"\r\n", end) else 1
            text = ""
        elif column >= len(cells):
            text = separator * (column + 1 - len(cells)) + _written(new, b"", separator, quoted)
        else:
            start, end = cells[column].span()
            old = cells[column][0]
            if spaced and not new.startswith(" "):  # as in `1, cat`
                start = end - len(old.lstrip(b" "))
            text = _written(new, old, separator, quoted)
        parts += [content[done:start], text.encode()]
        done = end
    return b"".join([*parts, content[done:]])


def _written(new: str, old: bytes, separator: str, quoted: bool) -> str:
    divides = any(character in new for character in (separator, "\r", "\n"))
    if divides and not quoted:
        raise UsageError(
            f"The label {new!r} holds a separator or a line break, and the file does not quote its cells. "
            "Save the file as CSV, or rename the class."
        )
    if quoted and (divides or '"' in new or old.lstrip().startswith(b'"')):
        return '"' + new.replace('"', '""') + '"'
    return new
