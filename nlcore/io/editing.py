"""A table's file with one column's cells changed and some rows dropped. All else stays as it was."""

import io
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from nlcore.api import UsageError

Edits = Mapping[int, str | None]
"""By a row's line from 1, or its place in a list from 0: the new cell, or None to drop the row."""

_LINE_END = rb"\r\n?|\n"


def edited_csv(content: bytes, separator: str, column: int, edits: Edits) -> bytes:
    edge = re.escape(separator).encode()
    cell = re.compile(rb'(?: *"(?:[^"]|"")*+"|[^%b\r\n]*+)' % edge)
    starts, parts, done = [0, *(end.end() for end in re.finditer(_LINE_END, content))], [], 0
    for line, new in sorted(edits.items()):
        spans, end = list[tuple[int, int]](), starts[line - 1] - 1
        while not spans or content[end : end + 1] == separator.encode():
            spans.append(next(cell.finditer(content, end + 1)).span())
            end = spans[-1][1]
        if new is None:
            start, end, text = starts[line - 1], end + 1 + (content[end : end + 2] == b"\r\n"), ""
        else:
            start, end = spans[column] if column < len(spans) else (end, end)
            quoted = content[start:end].lstrip().startswith(b'"') or re.search(
                f'["\r\n{re.escape(separator)}]', new
            )
            text = separator * (column + 1 - len(spans)) + (
                '"' + new.replace('"', '""') + '"' if quoted else new
            )
        parts += [content[done:start], text.encode()]
        done = end
    return b"".join([*parts, content[done:]])


def _like(others: list[Any], text: str) -> Any:
    """As a number or a boolean, if the column's other cells are such."""
    if kinds := {type(cell) for cell in others if cell is not None and cell != ""}:
        if kinds == {bool}:
            return text.lower() == "true"
        if kinds <= {int, float} and re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", text):
            return json.loads(text)
    return text


def _holder(record: dict[str, Any], name: str) -> tuple[dict[str, Any], str]:
    """The object that holds a column such as `meta.label`, and its key there."""
    outer, _, inner = name.partition(".")
    if isinstance(record.get(outer), dict) and name not in record:
        return _holder(record[outer], inner)
    return record, next((key for key in record if key.strip() == name), name)


def edited_json(content: bytes, name: str, edits: Edits) -> bytes:
    text = content.decode("utf-8-sig")
    listed, lines = text.lstrip().startswith("["), dict(enumerate(io.StringIO(text, ""), 1))
    records = (
        dict(enumerate(json.loads(text)))
        if listed
        else {n: json.loads(line) for n, line in lines.items() if line.strip()}
    )
    others = [holder.get(key) for holder, key in (_holder(record, name) for record in records.values())]
    values = {new: _like(others, new) for new in edits.values() if new is not None}
    for place, new in edits.items():
        if new is None:
            del records[place]
            lines.pop(place, None)
            continue
        holder, key = _holder(records[place], name)
        holder[key] = values[new]
        if not listed:
            lines[place] = (
                json.dumps(records[place], ensure_ascii=False) + lines[place][len(lines[place].rstrip()) :]
            )
    text = (
        json.dumps([*records.values()], ensure_ascii=False, indent=1) if listed else "".join(lines.values())
    )
    return text.encode(errors="backslashreplace")


def edited_sheet(path: Path, title: str, column: int, edits: Edits) -> bytes:
    import openpyxl  # slow to import

    book = openpyxl.load_workbook(path, rich_text=True, keep_vba=path.suffix.lower() == ".xlsm")
    with ZipFile(path) as archive:
        drawn = any(re.match(r"xl/(charts|media|pivotTables)/", name) for name in archive.namelist())
    if drawn or any(cell.data_type == "f" for sheet in book.worksheets for row in sheet.rows for cell in row):
        raise UsageError(
            f"{path} has formulas, charts or pictures, which a copy would lose. Save the sheet as CSV."
        )
    sheet = book[title]
    others = [sheet.cell(row, column + 1).value for row in range(min(edits, default=1), sheet.max_row + 1)]
    for row, new in sorted(edits.items(), reverse=True):
        if new is None:
            sheet.delete_rows(row)
        else:
            cell = sheet.cell(row, column + 1)
            cell.value = _like(others, new)
            cell.data_type = "s" if isinstance(cell.value, str) else cell.data_type  # never a formula
    book.save(content := io.BytesIO())
    return content.getvalue()
