"""A Parquet file with some labels changed, a row group at a time."""

import json
import re
import shutil
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nl_plugins.data.shards import Shard
from nlcore import UsageError

_WAY_OUT = "Or train on this file with `nl run --labels`."


def write_edited(
    shard: Shard, name: str, cells: Mapping[int, str | None], declared: Sequence[str], out: Path
) -> None:
    """None drops a row."""
    if not cells:
        shutil.copy2(shard.path, out)
        return
    labels = {label for label in cells.values() if label is not None}
    with pq.ParquetFile(shard.path, coerce_int96_timestamp_unit=_int96_unit(shard.path)) as file:
        values = _label_values(shard.path, file, shard.require(name), labels, declared) if labels else {}
        count = file.metadata.num_rows - sum(label is None for label in cells.values())
        schema = file.schema_arrow.with_metadata(_metadata(shard.path, file, count))
        with pq.ParquetWriter(out, schema, **_storage_options(file)) as writer:
            start = 0
            for group in map(file.read_row_group, range(file.num_row_groups)):
                own = {row: cells[start + row] for row in range(len(group)) if start + row in cells}
                start += len(group)
                if new := {row: values[label] for row, label in own.items() if label is not None}:
                    place = schema.names.index(shard.require(name))
                    group = group.set_column(place, schema.field(place), _replaced(group.column(place), new))
                if kept := _kept_slices(group, {row for row, label in own.items() if label is None}):
                    writer.write_table(pa.concat_tables(kept), row_group_size=len(group))
    _require_same_types(shard.path, out)


def _kept_slices(group: pa.Table, dropped: set[int]) -> list[pa.Table]:
    """Slices work for every type, while Arrow cannot filter some, such as string_view."""
    runs = (list(rows) for gone, rows in groupby(range(len(group)), dropped.__contains__) if not gone)
    return [group.slice(rows[0], len(rows)) for rows in runs]


def _replaced(old: pa.ChunkedArray, new: Mapping[int, Any]) -> pa.Array:
    """Categories keep their order."""
    values = [new.get(row, value) for row, value in enumerate(old.to_pylist())]
    if not pa.types.is_dictionary(old.type):
        return pa.array(values, old.type)
    known = old.combine_chunks().dictionary.to_pylist()
    categories = dict.fromkeys(each for each in known + values if each is not None)
    places = {value: place for place, value in enumerate(categories)}
    indices = pa.array([places.get(value) for value in values], old.type.index_type)
    return pa.DictionaryArray.from_arrays(
        indices, pa.array([*places], old.type.value_type), ordered=old.type.ordered
    )


def _label_values(
    path: Path, file: pq.ParquetFile, column: str, labels: set[str], declared: Sequence[str]
) -> dict[str, Any]:
    """Each class as the column holds it."""
    kind = file.schema_arrow.field(column).type
    listed = pa.types.is_nested(kind)  # a list of one label
    while hasattr(kind, "value_type"):
        kind = kind.value_type
    cells = file.read([column]).column(column).to_pylist()
    present = dict.fromkeys(cell[0] if listed and cell else cell for cell in cells if cell not in (None, []))
    spellings = {_class_name(value): value for value in reversed(present) if value is not None}
    zeros = ""  # of a column that spells its classes 1.0
    for name, value in list(spellings.items()):
        if whole := re.fullmatch(r"([+-]?\d+)(\.0+)", name):
            spellings.setdefault(whole[1], value)
            zeros = whole[2]

    def value_of(label: str) -> Any:
        if declared and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
            return declared.index(label)
        if label in spellings:
            return spellings[label]
        if re.fullmatch(r"[+-]?\d+", label):
            label += zeros
        return pa.scalar(label).cast(kind).as_py()

    values = {}
    for label in labels:
        try:
            values[label] = [value_of(label)] if listed else value_of(label)
        except (ValueError, pa.ArrowException):
            raise UsageError(
                f"The column '{column}' of {path} cannot hold the label '{label}'. Give it the type and the "
                f"class names that it has in the other files. {_WAY_OUT}"
            ) from None
    return values


def _class_name(value: Any) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return unicodedata.normalize("NFC", text.strip())


def _int96_unit(path: Path) -> str:
    """The unit that holds Spark's timestamps. In nanoseconds, a date after 2262 would silently wrap around."""
    with pq.ParquetFile(path) as fine, pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as wide:
        names = [
            each.name
            for each, other in zip(fine.schema_arrow, wide.schema_arrow, strict=True)
            if each != other
        ]
        if not names:
            return "ns"
        nanoseconds, microseconds = fine.read(names), wide.read(names)
    try:
        microseconds.cast(nanoseconds.schema)
    except pa.ArrowInvalid:
        if microseconds.cast(nanoseconds.schema, safe=False).equals(nanoseconds):
            return "us"
        raise UsageError(
            f"{path} has timestamps with nanoseconds beside some outside the years 1678 to 2261, and a copy cannot "
            f"keep both. Save them in microseconds. {_WAY_OUT}"
        ) from None
    return "ns"


def _storage_options(file: pq.ParquetFile) -> dict[str, Any]:
    """How the file stores its columns, as `ParquetWriter` takes it."""
    first = file.metadata.row_group(0)
    chunks = [first.column(index) for index in range(first.num_columns)]
    return {
        "compression": {
            each.path_in_schema: each.compression.replace("UNCOMPRESSED", "NONE") for each in chunks
        },
        "use_deprecated_int96_timestamps": any(each.physical_type == "INT96" for each in chunks),
        "use_compliant_nested_type": not any(".list.item" in each.path_in_schema for each in chunks),
    }


def _metadata(path: Path, file: pq.ParquetFile, count: int) -> dict[bytes, bytes]:
    """The file's metadata, for `count` rows. pandas keeps a RangeIndex there, and not as a column."""
    metadata = {**(file.metadata.metadata or {}), **(file.schema_arrow.metadata or {})}
    metadata.pop(b"ARROW:schema", None)  # the writer adds it
    if b"pandas" not in metadata or count == file.metadata.num_rows:
        return metadata
    pandas = json.loads(metadata[b"pandas"])
    for index in pandas.get("index_columns", ()):
        if not isinstance(index, dict):
            continue
        if index["name"] is not None or index["step"] != 1:
            raise UsageError(
                f"The pandas index of {path} is stored as a range, which would name other rows once some are left "
                f"out. Save the frame with to_parquet(index=True). {_WAY_OUT}"
            )
        index["stop"] = index["start"] + count
    return metadata | {b"pandas": json.dumps(pandas).encode()}


def _require_same_types(path: Path, copy: Path) -> None:
    """Arrow reads some of Parquet's types as plainer ones, and would write those."""
    with pq.ParquetFile(path) as old, pq.ParquetFile(copy) as new:
        fields = zip(old.schema_arrow, new.schema_arrow, strict=True)
        changed = [before.name for before, after in fields if before != after]
        leaves = zip(old.schema, new.schema, strict=True)
        changed += [before.path for before, after in leaves if _meaning(before) != _meaning(after)]
    if changed:
        raise UsageError(
            f"The column '{changed[0]}' of {path} has a type that a copy would not keep. Read and write the file "
            f"with pyarrow once, check that column, and apply to the result. {_WAY_OUT}"
        )


def _meaning(leaf: pq.ColumnSchema) -> str:
    """Writers differ in whether they annotate a plain integer."""
    return str(leaf.logical_type.type).replace("NONE", "INT")
