"""A Parquet file with some labels changed, a row group at a time."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nl_plugins.data.shards import Shard


def _value(label: str, kind: pa.DataType, declared: Sequence[str]) -> Any:
    if pa.types.is_dictionary(kind):
        return _value(label, kind.value_type, declared)
    if pa.types.is_nested(kind):  # a list of one label
        return [_value(label, kind.value_type, declared)]
    if declared and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return declared.index(label)
    return pa.scalar(label).cast(kind).as_py()


def write_edited(
    shard: Shard, name: str, cells: Mapping[int, str | None], declared: Sequence[str], out: Path
) -> None:
    """None drops a row."""
    if not cells:
        shutil.copy2(shard.path, out)
        return
    field, start = shard.schema.field(shard.require(name)), 0
    with pq.ParquetFile(shard.path) as file:
        codec = file.metadata.row_group(0).column(0).compression.replace("UNCOMPRESSED", "NONE")
        with pq.ParquetWriter(out, shard.schema, compression=codec) as writer:
            for group in map(file.read_row_group, range(file.num_row_groups)):
                rows, old = range(start, start := start + len(group)), group.column(field.name)
                values = [
                    value if (label := cells.get(row)) is None else _value(label, field.type, declared)
                    for row, value in zip(rows, old.to_pylist(), strict=True)
                ]
                group = group.set_column(shard.schema.names.index(field.name), field, _column(values, old))
                writer.write_table(
                    group.filter(pa.array([cells.get(row, "") is not None for row in rows], pa.bool_()))
                )


def _column(values: list[Any], old: pa.ChunkedArray) -> pa.Array:
    """Categories keep their order."""
    if not pa.types.is_dictionary(old.type):
        return pa.array(values, old.type)
    known = old.combine_chunks().dictionary.to_pylist()
    places = {
        value: place
        for place, value in enumerate(dict.fromkeys(each for each in known + values if each is not None))
    }
    indices = pa.array([places.get(value) for value in values], old.type.index_type)
    return pa.DictionaryArray.from_arrays(
        indices, pa.array([*places], old.type.value_type), ordered=old.type.ordered
    )
