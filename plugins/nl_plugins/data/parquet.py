import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from nl_plugins.data import images
from nl_plugins.data.copying import Changes, by_row, copy_without
from nl_plugins.data.labelling import LabelledRows
from nl_plugins.data.listing import no_inputs, split_names, unique_ids
from nl_plugins.data.messages import Place, listed
from nl_plugins.data.shard_editing import write_edited
from nl_plugins.data.shards import Rows, Shard, holds_features, holds_images
from nl_plugins.data.split_words import split_of_file
from nl_plugins.data.spool import Spool
from nl_plugins.data.table_source import TableSource, column_names
from nlcore import Data, InputKind, Labels, Table, Unlabelled, UsageError, option

_SUFFIXES = (".parquet", ".pq")


@attrs.define
class Parquet(TableSource):
    """A Parquet file, or a folder of `train*`, `val*` and `test*` shards, as Hugging Face writes them.

    One column holds images or embeddings, or else the columns are read as a CSV's are. A `split` column divides
    a single table, and an `id` column names the samples. A test split that has no labels is left out.
    """

    argument, section = "path", "parquet"

    path: Path | None = option(None, "The file or the folder.")

    @classmethod
    def accepts(cls, text: str) -> bool:
        path = Path(text).expanduser()
        try:
            return path.suffix.lower() in _SUFFIXES or bool(_files_in(path))
        except OSError:
            return False

    @classmethod
    def example_options(cls, folder: Path, data: Data) -> dict[str, object]:
        columns = {"embedding": list(np.asarray(data.train.inputs)), "label": data.train.labels.numpy()}
        pq.write_table(pa.table(columns), folder / "example.parquet")
        return {"path": folder / "example.parquet"}

    def _shards(self) -> tuple[list[Shard], NDArray[np.str_]]:
        """All rows in the files' order, and the split of each."""
        if self.path is None:
            raise UsageError("The data parquet needs a file or a folder. Give its path: --data PATH.")
        files = _files_in(self.path) if self.path.is_dir() else [self.path]
        named = {file: split_of_file(file.name) for file in files}
        if self.path.is_dir() and any(named.values()):
            order = [
                (file, split) for split in ("train", "val", "test") for file in files if named[file] == split
            ]
            shards = Shard.all_of(file for file, _ in order)
            return shards, np.repeat([split for _, split in order], [len(shard.rows) for shard in shards])
        rows = Rows(Shard.all_of(files))
        divided = len(rows) and rows.shards[0].column("split")
        return list(rows.shards), split_names(rows.cells("split"), rows.place) if divided else np.full(
            len(rows), "train"
        )

    def load(self) -> Data:
        shards, splits = self._shards()
        if "train" not in splits:
            raise UsageError(
                f"{self.path} holds no training rows. Give a file that has some, or a folder with train*.parquet."
            )
        rows, first = Rows(shards), shards[0]
        columns = [*map(first.require, column_names(self.label_column, first.column))]
        declared = next(filter(None, map(first.class_names, (*columns, self.clean_column or ""))), ())
        annotators = (
            _annotators(rows, first.require(self.annotator_column)) if self.annotator_column else None
        )
        labelled = LabelledRows(
            self._ids(rows, splits),
            splits,
            rows.place,
            partial(_labels, rows, declared),
            annotators,
            declared,
        )
        listing, kept = labelled.listing(columns, self.clean_column, self.no_label)
        rows = rows.part(np.isin(np.arange(len(rows)), kept))
        facts: dict[str, Any] = {
            "folder": self.path if self.path and self.path.is_dir() else first.path.parent
        }
        if self.labels_only and not any(holds_images(field.type) for field in first.schema):
            return listing.with_inputs(no_inputs(len(rows)), reading=self._remembered(), **facts)
        if not (column := self._whole_input(first)):
            return self._with_columns(self._table(rows), listing, np.arange(len(rows)), **facts)
        facts["reading"] = self._remembered()
        if holds_images(first.schema.field(column).type):
            return self._with_images(listing, _files(rows, column), rows.place, **facts)
        return listing.with_inputs(rows.features(column), **facts)

    def unlabelled(self, shape: tuple[int, ...], columns: Sequence[str] | None) -> Unlabelled:
        shards, splits = self._shards()
        rows = Rows(shards)
        if not len(rows):
            raise UsageError(f"{self.path} holds no rows.")
        ids, names = self._ids(rows, splits), (name.partition("[")[0] for name in columns or ())
        by_name = any(map(shards[0].column, names)) or InputKind.of(shape).name == "text"
        if not (column := None if by_name else self._whole_input(shards[0])):
            return self._once_each(Unlabelled(self._new_rows(self._table(rows), shape, columns), ids))
        if holds_images(shards[0].schema.field(column).type):
            return self._once_each(self._new_images(_files(rows, column), ids, shape, rows.place))
        return self._once_each(Unlabelled(rows.features(column), ids))

    def write_corrected(self, train: Changes, test: Changes, out: Path) -> None:
        (shards, splits), start = self._shards(), 0
        cells = by_row(self._ids(Rows(shards), splits), (splits == "test").tolist(), train, test)
        (column,), folder = (
            column_names(self.label_column, shards[0].column),
            self.path if self.path and self.path.is_dir() else None,
        )
        if folder:
            copy_without(folder, {shard.path for shard in shards}, out)
        for shard in shards:
            own = {row - start: cell for row, cell in cells.items() if 0 <= row - start < len(shard.rows)}
            declared, start = (
                shard.class_names(column) or shards[0].class_names(column),
                start + len(shard.rows),
            )
            write_edited(
                shard, column, own, declared, out / shard.path.relative_to(folder) if folder else out
            )

    def _whole_input(self, shard: Shard) -> str | None:
        """The column of images or embeddings, if there is one, and no other is asked for."""
        named = [*map(shard.require, column_names(self.input_column, shard.column))]
        taken = self._taken(shard.column) | {*map(shard.column, self.ignore)}
        kinds = {
            name: shard.schema.field(name).type
            for name in named or shard.schema.names
            if named or name not in taken
        }
        names = [name for name, kind in kinds.items() if holds_images(kind) or holds_features(kind)]
        if len(named) > 1 and not any(map(holds_images, kinds.values())):
            return None
        if len(named or names) > 1:
            raise UsageError(
                f"{shard.path} has several columns that could be the inputs: {listed(named or names)}. "
                f"Choose one, as in --input-column {names[0]}."
            )
        return names[0] if names else None

    def _table(self, rows: Rows) -> Table:
        first = rows.shards[0]
        names = [field.name for field in first.schema if not holds_images(field.type)]
        return Table.of({name: _cells(rows, name) for name in names}, self.path or first.path, rows.place)

    def _ids(self, rows: Rows, splits: NDArray[np.str_]) -> list[str]:
        """The test split may count its own ids from the start again."""
        ids, name = np.arange(len(rows)).astype(str).astype(object), self._id_name
        for chosen in (splits != "test", splits == "test"):
            part = rows.part(chosen)
            if self.id_column or all(shard.column(name) for shard in part.shards):
                ids[chosen] = unique_ids(part.cells(name), part.place, self._one_answer_a_row)
            elif "test" not in splits[chosen]:
                self._require_ids()
        return list(ids)


def _cells(rows: Rows, name: str) -> Any:
    """A shard that lacks the column, as a test split may, has blanks."""
    parts = (
        shard.batches(name) if shard.column(name) else [pa.nulls(len(shard.rows))] for shard in rows.shards
    )
    batches = [batch for part in parts for batch in part]
    if len({batch.type for batch in batches}) == 1:
        return pa.chunked_array(batches)
    return [cell for batch in batches for cell in batch.to_pylist()]


def _annotators(rows: Rows, name: str) -> list[str]:
    return Table.of({name: _cells(rows, name)}, rows.shards[0].path).text(name)


def _files(rows: Rows, column: str) -> images.Files:
    fits = sum(shard.path.stat().st_size for shard in rows.shards) <= images.MEMORY_LIMIT
    return list(rows.image_files(column)) if fits else Spool(rows.image_files(column))


def _files_in(folder: Path) -> list[Path]:
    """A repository on the Hugging Face Hub keeps its shards in `data`."""
    for place in (folder, folder / "data"):
        files = [path for path in place.glob("[!._]*") if path.suffix.lower() in _SUFFIXES]
        if files:
            return sorted(files, key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(20), path.name))
    return []


def _labels(
    rows: Rows, declared: tuple[str, ...], column: str, chosen: NDArray[np.int64], no_label: str | None
) -> Labels:
    rows, names = rows.part(np.isin(np.arange(len(rows)), chosen)), list[str]()
    for shard in rows.shards:  # each may number the classes in its own way
        part = Rows([shard])
        cells = part.cells(column) if shard.column(column) or no_label is None else [None] * len(part)
        names += Labels.read(
            cells, _place_in(part, column), shard.class_names(column) or declared, no_label=no_label
        ).names
    return Labels(names, _place_in(rows, column))


def _place_in(rows: Rows, column: str) -> Place:
    return lambda row: f"column '{column}', {rows.place(row)}"
