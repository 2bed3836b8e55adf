"""Tables whose cells have types, as columns of text: DataFrames, Arrow tables, JSON Lines and sheets."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nlcore.api import UsageError
from nlcore.io.cells import read_bytes, require_width

JSON_SUFFIXES, SHEET_SUFFIXES = (".jsonl", ".ndjson", ".json"), (".xlsx", ".xlsm")
_MOST_UNPACKED = 2**30
_ROWS_SURVEYED = 60


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray | list | dict):
        return json.dumps(
            value.tolist() if isinstance(value, np.ndarray) else value, ensure_ascii=False, default=str
        )
    if isinstance(value, float):
        return "" if value != value else str(int(value)) if value.is_integer() else str(value)
    text = "" if value is None or type(value).__name__ in ("NAType", "NaTType") else str(value)
    return text.encode(errors="replace").decode()  # JSON may hold half of an emoji


def _column(values: Any) -> pa.ChunkedArray:
    if not isinstance(values, pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError):  # such as numbers among texts
            values = pa.array(map(_text, values), pa.string())
    column = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if pa.types.is_float16(kind):
        column = column.cast(pa.float32())
    if pa.types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), None, column)
    elif pa.types.is_timestamp(kind) and kind.tz:
        column = pc.local_timestamp(column)
    elif pa.types.is_nested(kind) or pa.types.is_boolean(kind) or isinstance(kind, pa.BaseExtensionType):
        column = pa.chunked_array([[_text(cell) for cell in column.to_pylist()]], pa.string())
    return column.cast(pa.string()).fill_null("")


def _spread_out(name: str, column: pa.ChunkedArray) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """A vector in each row, such as an embedding, gives one column for each of its values."""
    kind = getattr(column.type, "value_type", None)
    widths = pc.list_value_length(column).unique().to_pylist() if kind and pa.types.is_floating(kind) else []
    if len(widths) == 1 and widths[0]:
        yield from ((f"{name}[{index}]", pc.list_element(column, index)) for index in range(widths[0]))
    else:
        yield name, column


def columns_of(frame: Any) -> dict[str, pa.ChunkedArray]:
    """Of a DataFrame, an Arrow table or a dict of columns. A named index of pandas is a column too."""
    if any(getattr(getattr(frame, "index", None), "names", ())):
        frame = frame.reset_index(allow_duplicates=True)
    names = list(frame if isinstance(frame, dict) else getattr(frame, "column_names", None) or frame.columns)
    require_width(len(names), "The table")
    if len({*map(str, names)}) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise UsageError(f"The table has several columns named '{repeated}'. Rename all but one.")
    return {
        own: _as_text(part) for name in names for own, part in _spread_out(str(name), _column(frame[name]))
    }


def read_json(path: Path) -> tuple[dict[str, pa.ChunkedArray], list[int] | None]:
    """One object a line, or one list of objects. With the columns come the rows' lines, in the first case."""
    line = 0
    try:
        text = read_bytes(path).decode("utf-8-sig")
        lines: list[int] | None = None
        if text.lstrip().startswith("["):
            records = json.loads(text)
        else:
            records, lines = [], []
            for line, content in enumerate(io.StringIO(text, None), 1):
                if content.strip():
                    records.append(json.loads(content))
                    lines.append(line)
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as that.") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise UsageError(
            f"Line {line or getattr(error, 'lineno', 1)} of {path} is not valid JSON ({getattr(error, 'msg', error)}). "
            "Give one whole object a line, or one list of objects."
        ) from None
    if not all(isinstance(record, dict) for record in records):
        raise UsageError(
            f'{path} must hold an object for each sample, as in {{"text": "...", "label": "..."}}.'
        )
    records = [dict(_flattened(record, "")) for record in records]
    names = dict.fromkeys(name for record in records for name in record)
    require_width(len(names), str(path))
    return columns_of({name: [record.get(name) for record in records] for name in names}), lines


def _flattened(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        yield from (
            _flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
        )


def read_sheet(path: Path, expected: set[str]) -> tuple[bytes, str]:
    """The first visible sheet that has one of these column names, as a CSV with a line for each row; and its title."""
    import openpyxl  # slow to import

    def has_header(sheet: Any) -> bool:
        rows = sheet.iter_rows(max_row=_ROWS_SURVEYED, values_only=True)
        return any(str(cell).strip().casefold() in expected for row in rows for cell in row)

    content = io.BytesIO(read_bytes(path))
    try:
        if sum(member.file_size for member in ZipFile(content).infolist()) > _MOST_UNPACKED:
            raise UsageError(
                f"{path} unpacks to more than {_MOST_UNPACKED >> 30} GiB. Save the sheet as CSV."
            )
        with closing(openpyxl.load_workbook(content, read_only=True, data_only=True)) as book:
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in sheets:
                sheet.reset_dimensions()  # some programs state them wrongly
            sheet = next(filter(has_header, sheets), sheets[0])
            return _as_csv(sheet.iter_rows(values_only=True)), sheet.title
    except UsageError:
        raise
    except Exception as error:  # the parser raises nearly any type on a damaged file
        raise UsageError(
            f"Cannot read {path} as a workbook ({error}). Save it as .xlsx, with no password."
        ) from None


def _as_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([*map(_text, row)] for row in rows)
    return text.getvalue().encode()
