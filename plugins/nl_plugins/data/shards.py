"""The rows of Parquet files, as Hugging Face writes them."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from nl_plugins.data.checksums import file_checksum
from nl_plugins.data.messages import reading
from nlcore import DataSource, Samples, Table, UsageError, suggestion

_BATCH_ROWS = 512


@attrs.frozen(eq=False)
class Shard:
    """Some rows of one file, in ascending order."""

    path: Path
    schema: pa.Schema
    rows: NDArray[np.int64]

    @staticmethod
    def all_of(paths: Iterable[Path]) -> list["Shard"]:
        found = []
        for path in paths:
            with _reading(path), path.open("rb") as file:
                parquet = pq.ParquetFile(file)
                found.append((path, parquet.schema_arrow, parquet.metadata.num_rows))
        DataSource.require_count(sum(count for _, _, count in found))
        return [Shard(path, schema, np.arange(count)) for path, schema, count in found]

    def place(self, index: int) -> str:
        return f"row {self.rows[index]} of {self.path}"

    def column(self, name: str) -> str | None:
        """The column as this file spells it, whatever the case and the spaces around it."""
        if name in self.schema.names:
            return name
        alike = (other for other in self.schema.names if other.strip().casefold() == name.strip().casefold())
        return next(alike, None)

    def require(self, name: str) -> str:
        if (column := self.column(name)) is None:
            raise UsageError(f"{self.path} has no column '{name}'. {suggestion(name, self.schema.names)}")
        return column

    def class_names(self, name: str) -> tuple[str, ...]:
        with _reading(self.path):
            metadata = json.loads((self.schema.metadata or {}).get(b"huggingface", "{}"))
            feature = metadata.get("info", {}).get("features", {}).get(self.column(name), {})
            return tuple(map(str, feature.get("names", ()))) if isinstance(feature, dict) else ()

    def holds_features(self, name: str) -> bool:
        kind = self.schema.field(self.require(name)).type
        lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
        return isinstance(kind, lists) and (
            pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)
        )

    def holds_images(self, name: str) -> bool:
        """Bytes may as well be text, hashes or UUIDs, so the first of them must show it."""
        kind = self.schema.field(self.require(name)).type
        if pa.types.is_struct(kind):
            return {"bytes", "path"} <= {field.name for field in kind}
        if kind not in (pa.binary(), pa.large_binary(), pa.binary_view()):
            return False
        return any(
            cell and _is_picture(cell)
            for batch in islice(self.batches(name), 1)
            for cell in batch.to_pylist()
        )

    def table(self, names: Sequence[str]) -> Table:
        """Those of these columns that the file has, for all its rows."""
        own = [*filter(None, map(self.column, names))]
        with _reading(self.path), pq.ParquetFile(self.path) as file:
            read = file.read(own)
        # Parquet itself keeps the category type only for text.
        described = (self.schema.pandas_metadata or {}).get("columns", ())
        categorical = {each["field_name"] for each in described if each["pandas_type"] == "categorical"}
        columns = {
            name: cells.dictionary_encode()
            if name in categorical and pa.types.is_primitive(cells.type)
            else cells
            for name, cells in zip(read.column_names, read.columns, strict=True)
        }
        return Table.of(columns or {"": pa.nulls(len(self.rows))}, self.path)

    def batches(self, name: str) -> Iterator[pa.Array]:
        column, start = self.require(name), 0
        with _reading(self.path), pq.ParquetFile(self.path, pre_buffer=False) as file:
            for batch in file.iter_batches(_BATCH_ROWS, columns=[column]):
                first, last = np.searchsorted(self.rows, [start, start + len(batch)])
                cells = batch.column(0)
                if first < last:
                    yield (
                        cells
                        if last - first == len(cells)
                        else _takeable(cells).take(self.rows[first:last] - start)
                    )
                start += len(batch)


def _takeable(cells: pa.Array) -> pa.Array:
    """Arrow cannot pick rows of its view types."""
    return pa.array(cells.to_pylist()) if cells.type in (pa.string_view(), pa.binary_view()) else cells


def _is_picture(content: bytes) -> bool:
    try:
        with Image.open(io.BytesIO(content)):
            return True
    except UnidentifiedImageError:
        return content[4:8] == b"ftyp"  # HEIC, which needs a package of its own
    except Exception:  # a picture that is damaged or too large, which decoding will name
        return True


def _reading(path: Path) -> AbstractContextManager[None]:
    return reading(path, "a Parquet file", "Download or write it again.")


@attrs.frozen(eq=False)
class Rows:
    """Several shards, end to end."""

    shards: Sequence[Shard]

    def __len__(self) -> int:
        return sum(len(shard.rows) for shard in self.shards)

    def place(self, index: int) -> str:
        for shard in self.shards:
            if index < len(shard.rows):
                return shard.place(index)
            index -= len(shard.rows)
        raise IndexError(index)

    def part(self, chosen: NDArray[np.bool_]) -> "Rows":
        masks = np.split(chosen, np.cumsum([len(shard.rows) for shard in self.shards])[:-1])
        pairs = zip(self.shards, masks, strict=True)
        return Rows([attrs.evolve(shard, rows=shard.rows[mask]) for shard, mask in pairs if mask.any()])

    def batches(self, name: str) -> Iterator[pa.Array]:
        return (batch for shard in self.shards for batch in shard.batches(name))

    def cells(self, name: str) -> list[Any]:
        return [cell for batch in self.batches(name) for cell in batch.to_pylist()]

    def image_files(self, name: str) -> Iterator[Path | bytes]:
        """An empty cell comes as an empty file, to be named with the other broken ones."""
        for shard in self.shards:
            self._require_kind(shard, name, images=True)
            for cell in (cell for batch in shard.batches(name) for cell in batch.to_pylist()):
                if isinstance(cell, dict):
                    cell = cell["bytes"] or (cell["path"] and shard.path.parent / cell["path"])
                yield cell or b""

    def features(self, name: str) -> NDArray[Any]:
        for shard in self.shards:
            self._require_kind(shard, name, images=False)
        is_half = all(
            pa.types.is_float16(shard.schema.field(shard.require(name)).type.value_type)
            for shard in self.shards
        )
        features, start = np.empty((0, 0), np.float16 if is_half else np.float32), 0
        for batch in self.batches(name):
            widths = pc.list_value_length(batch).fill_null(0).to_numpy()
            if not start:
                DataSource.require_room(len(self), len(self) * int(widths.max()) * features.itemsize)
                features = np.empty((len(self), widths.max()), features.dtype)
            if len(uneven := np.flatnonzero(widths != features.shape[1])):
                raise UsageError(
                    f"'{name}' has {widths[uneven[0]]} values in {self.place(start + uneven[0])}, and "
                    f"{features.shape[1]} in other rows. Give every sample the same number."
                )
            block = features[start : start + len(batch)]
            with np.errstate(over="ignore"):
                block[:] = batch.flatten().to_numpy(zero_copy_only=False).reshape(block.shape)
            if len(faults := np.argwhere(~np.isfinite(block))):
                row, feature = faults[0]
                raise UsageError(
                    f"Value {feature} of '{name}' in {self.place(start + row)} is missing, NaN or infinite. "
                    "Fill it in, or remove the sample."
                )
            start += len(batch)
        return features

    def checksums(self, name: str) -> list[str]:
        """Of a column of images or of embeddings."""
        if self.shards[0].holds_images(name):
            return [*map(file_checksum, self.image_files(name))]
        checksums = []
        for shard in self.shards:
            self._require_kind(shard, name, images=False)
        for batch in self.batches(name):
            with np.errstate(over="ignore"):
                values = batch.flatten().to_numpy(zero_copy_only=False).astype(np.float32)
            ends = pc.list_value_length(batch).fill_null(0).to_numpy().cumsum()
            checksums += [Samples.checksum(row.tobytes()) for row in np.split(values, ends[:-1])]
        return checksums

    @staticmethod
    def _require_kind(shard: Shard, name: str, images: bool) -> None:
        kind = shard.schema.field(shard.require(name)).type
        if not (shard.holds_images if images else shard.holds_features)(name):
            raise UsageError(
                f"The column '{name}' of {shard.path} has the type {kind}. "
                "It must hold images in every shard, or a list of numbers a row in every shard."
            )
