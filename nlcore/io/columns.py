"""Typed Arrow columns, from DataFrames and Python values, and the text of their cells."""

import hashlib
import json
import uuid
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nlcore.api import UsageError
from nlcore.io.files import require_width

_LARGEST_EXACT_INTEGER = 2**53
_UUID_BYTES = 16


@attrs.frozen(eq=False)
class Column:
    """An Arrow column, with what its file says about the numbers in it."""

    cells: pa.ChunkedArray
    decimal: str | None = None
    """The decimal mark, where nl itself has written typed numbers as text beside other cells."""
    between_semicolons: bool = False
    """Such files come from places that write decimal commas."""
    shown_as_percent: bool = False
    """In a workbook, where the cell 90% holds 0.9."""

    @staticmethod
    def of(values: Any) -> "Column":
        """From an Arrow array, a pandas or Polars Series, or a list. Cells of mixed types become text."""
        if isinstance(values, Column):
            return values
        try:
            cells = values if isinstance(values, pa.ChunkedArray) else pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
            return Column._as_text(values)
        if hasattr(values, "iloc") and _is_extension(cells.type):  # pandas spells its intervals and periods
            return Column._as_text(values)
        return Column(_plain(cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])))

    @staticmethod
    def _as_text(values: Any) -> "Column":
        has_fractions = any(isinstance(value, float) and value % 1 > 0 for value in values)
        cells = pa.chunked_array([[*map(text_of, values)]], pa.string())
        return Column(cells, decimal="." if has_fractions else None)

    @staticmethod
    def joined(parts: Sequence["Column"]) -> "Column":
        """End to end. Parts of different types become text."""
        typed = [part for part in parts if not pa.types.is_null(part.cells.type)] or [parts[0]]
        if len({part.cells.type for part in typed}) == 1:
            pieces = [part.cells.cast(typed[0].cells.type) for part in parts]
            first = typed[0]
        else:
            pieces = [part.text().cast(pa.large_string()) for part in parts]
            has_fractions = any(pa.types.is_floating(part.cells.type) for part in parts)
            first = attrs.evolve(typed[0], decimal="." if has_fractions else None)
        chunks = [chunk for piece in pieces for chunk in piece.chunks]
        return attrs.evolve(first, cells=pa.chunked_array(chunks, pieces[0].type))

    @property
    def is_numeric(self) -> bool:
        """By its type. True and false count as 1 and 0."""
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
        return any(is_kind(self.cells.type) for is_kind in kinds)

    def part(self, start: int, stop: int | None) -> "Column":
        return attrs.evolve(self, cells=self.cells[start:stop])

    def text(self) -> pa.ChunkedArray:
        """Each cell as text: empty for a null, and without a decimal point for a whole number."""
        cells, kind = self.cells, self.cells.type
        if pa.types.is_dictionary(kind):
            return Column(cells.cast(kind.value_type)).text()
        if pa.types.is_floating(kind):
            whole = pc.and_(
                pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), float(_LARGEST_EXACT_INTEGER))
            )
            integers = pc.if_else(whole, cells, None).cast(pa.int64(), safe=False)
            cells = pc.coalesce(integers.cast(pa.string()), cells.cast(pa.string()))
        elif pa.types.is_nested(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
            cells = _spelled_out(cells)
        elif not pa.types.is_large_string(kind):
            cells = cells.cast(pa.string())
        return cells.fill_null("") if cells.null_count else cells


def text_of(value: Any) -> str:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=text_of)
    if isinstance(value, float):
        return "" if value != value else str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, Decimal):
        return f"{value:f}".rstrip("0").removesuffix(".") if "." in f"{value:f}" else f"{value:f}"
    if isinstance(value, bytes):
        return _text_of_bytes(value)
    text = "" if value is None or type(value).__name__ in ("NAType", "NaTType") else str(value)
    return text.encode(errors="replace").decode()  # JSON may hold half of an emoji


def _text_of_bytes(value: bytes) -> str:
    """Some databases store text as bytes. Any other bytes can only name a row, so a digest stands for them."""
    try:
        return value.decode()
    except UnicodeError:
        return str(uuid.UUID(bytes=value)) if len(value) == _UUID_BYTES else hashlib.sha256(value).hexdigest()


def _spelled_out(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array([[*map(text_of, cells.to_pylist())]], pa.string())


def _is_extension(kind: pa.DataType) -> bool:
    return isinstance(kind.value_type if pa.types.is_dictionary(kind) else kind, pa.BaseExtensionType)


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """In a type that Arrow's functions take, with null for NaN and times by the local clock."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        values = [Column(_plain(pa.chunked_array([chunk.dictionary]))).text() for chunk in cells.chunks]
        chunks = [
            pa.DictionaryArray.from_arrays(
                chunk.indices.cast(pa.int32()), own.combine_chunks().cast(pa.string())
            )
            for chunk, own in zip(cells.chunks, values, strict=True)
        ]
        return pa.chunked_array(chunks, pa.dictionary(pa.int32(), pa.string()))
    if pa.types.is_floating(kind):
        cells = (
            pa.chunked_array([cells.to_numpy().astype(np.float32)]) if pa.types.is_float16(kind) else cells
        )
        return pc.if_else(pc.is_nan(cells), None, cells)
    if pa.types.is_timestamp(kind) and kind.tz:
        return pc.local_timestamp(cells)
    binary = (
        pa.types.is_binary,
        pa.types.is_large_binary,
        pa.types.is_fixed_size_binary,
        pa.types.is_binary_view,
    )
    if _is_extension(kind) or pa.types.is_string_view(kind) or any(is_kind(kind) for is_kind in binary):
        return _spelled_out(cells)
    return cells


def _spread_out(name: str, column: Column) -> Iterator[tuple[str, Column]]:
    """A vector in each row, such as an embedding, gives one column for each of its values."""
    cells = column.cells
    inner = getattr(cells.type, "value_type", None)
    widths = pc.list_value_length(cells).unique().to_pylist() if inner and pa.types.is_floating(inner) else []
    if len(widths) == 1 and widths[0]:
        yield from (
            (f"{name}[{index}]", Column.of(pc.list_element(cells, index))) for index in range(widths[0])
        )
    else:
        yield name, column


def columns_of(frame: Any) -> dict[str, Column]:
    """Of a DataFrame, an Arrow table or a dict of columns. A named index of pandas is a column too."""
    if any(getattr(getattr(frame, "index", None), "names", ())):
        frame = frame.reset_index(allow_duplicates=True)
    names = list(frame if isinstance(frame, dict) else getattr(frame, "column_names", None) or frame.columns)
    require_width(len(names), "The table")
    if len({*map(str, names)}) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise UsageError(f"The table has several columns named '{repeated}'. Rename all but one.")
    return {own: part for name in names for own, part in _spread_out(str(name), Column.of(frame[name]))}
