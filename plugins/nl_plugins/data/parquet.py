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
from nl_plugins.data.copying import Changes, by_row, copy_without, of_part
from nl_plugins.data.labelled_table import column_names
from nl_plugins.data.listing import split_names
from nl_plugins.data.messages import listed
from nl_plugins.data.shard_editing import write_edited
from nl_plugins.data.shard_indexes import recount_card, stale_indexes
from nl_plugins.data.shards import Rows, Shard
from nl_plugins.data.split_words import split_of_file
from nl_plugins.data.spool import Spool
from nl_plugins.data.table_source import TableSource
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
        splits = split_names(rows.cells("split"), rows.place) if divided else np.full(len(rows), "train")
        return list(rows.shards), splits

    def load(self) -> Data:
        shards, splits = self._shards()
        if "train" not in splits:
            raise UsageError(
                f"{self.path} holds no training rows. Give a file that has some, or a folder with train*.parquet."
            )
        first = shards[0]
        labelled = [*map(first.require, column_names(self.label_column, first.column))]
        labelled += [first.require(self.clean_column)] if self.clean_column else []
        declared = next(filter(None, map(first.class_names, labelled)), ())
        column = self._whole_input(first)
        coded = [name for name in labelled if declared or pa.types.is_nested(first.schema.field(name).type)]
        table = self._table(shards, only_roles=bool(column), without=coded)
        for name in coded:
            table = table.with_column(name, self._class_names(shards, name, declared))
        listing, kept = self._listing(table, splits, self._ids(table, splits), declared)
        rows = Rows(shards).part(np.isin(np.arange(len(table)), kept))
        facts: dict[str, Any] = {
            "folder": self.path if self.path and self.path.is_dir() else first.path.parent,
            "ids_are_row_numbers": not self._has_ids(table),
        }
        # Whichever column is the input, so that decisions hold for a run on another.
        if bulky := [
            name for name in self._bulky_columns(first) if all(shard.column(name) for shard in rows.shards)
        ]:
            listing = attrs.evolve(listing, checksums=rows.checksums(bulky[0]))
        if not column or (self.labels_only and not first.holds_images(column)):
            return self._with_columns(table, listing, kept, **facts)
        facts["reading"] = self._remembered() | {"input": column}
        if first.holds_images(column):
            return self._with_images(listing, _files(rows, column), rows.place, **facts)
        return listing.with_inputs(rows.features(column), **facts)

    def unlabelled(self, shape: tuple[int, ...], columns: Sequence[str] | None) -> Unlabelled:
        shards, splits = self._shards()
        rows = Rows(shards)
        if not len(rows):
            raise UsageError(f"{self.path} holds no rows.")
        names = (name.partition("[")[0] for name in columns or ())
        by_name = any(map(shards[0].column, names)) or InputKind.of(shape).name == "text"
        column = None if by_name else self._whole_input(shards[0])
        table = self._table(shards, only_roles=bool(column))
        ids = self._ids(table, splits)
        if not column:
            return self._once_each(self._new_rows(table, ids, shape, columns))
        if shards[0].holds_images(column):
            return self._once_each(self._new_images(_files(rows, column), ids, shape, rows.place))
        return self._once_each(Unlabelled(rows.features(column), ids))

    def write_corrected(self, train: Changes, test: Changes, out: Path) -> None:
        shards, splits = self._shards()
        ids = self._ids(self._table(shards, only_roles=True), splits)
        cells = by_row(ids, (splits == "test").tolist(), train, test)
        (column,) = column_names(self.label_column, shards[0].column)
        edits, start = {}, 0
        for shard in shards:
            edits[shard.path] = of_part(cells, start, len(shard.rows))
            start += len(shard.rows)
        folder = self.path if self.path and self.path.is_dir() else None
        if folder:
            copy_without(folder, {*edits, *stale_indexes([path for path, own in edits.items() if own])}, out)
            recount_card(out, {path: [*own.values()].count(None) for path, own in edits.items()})
        for shard in shards:
            declared = shard.class_names(column) or shards[0].class_names(column)
            target = out / shard.path.relative_to(folder) if folder else out
            write_edited(shard, column, edits[shard.path], declared, target)

    def _bulky_columns(self, shard: Shard) -> list[str]:
        """Those of images and of embeddings, which are read a batch at a time."""
        taken = self._taken(shard.column)
        others = (name for name in shard.schema.names if name not in taken)
        return [name for name in others if shard.holds_images(name) or shard.holds_features(name)]

    def _whole_input(self, shard: Shard) -> str | None:
        """The column of images or embeddings, if there is one, and no other is asked for."""
        named = [*map(shard.require, column_names(self.input_column, shard.column))]
        named = named or self._trained_input(shard.column)
        ignored = column_names(self.ignore, shard.column)
        names = [
            name for name in self._bulky_columns(shard) if (name in named if named else name not in ignored)
        ]
        if len(named) > 1 and not any(map(shard.holds_images, names)):
            return None
        if len(named or names) > 1 and (not self.labels_only or any(map(shard.holds_images, names))):
            raise UsageError(
                f"{shard.path} has several columns that could be the inputs: {listed(named or names)}. "
                f"Choose one, as in --input-column {names[0]}."
            )
        return names[0] if names else None

    def _table(self, shards: Sequence[Shard], only_roles: bool, without: Sequence[str] = ()) -> Table:
        """All columns but those of images. Beside a whole input, only the labels, ids and the like are needed."""
        first = shards[0]
        for name in filter(None, (self.id_column, self.annotator_column)):
            first.require(name)
        roles = self._taken(first.column) | {first.column(self.time_column or "")}
        names = [name for name in first.schema.names if name not in without]
        names = [name for name in names if (name in roles if only_roles else not first.holds_images(name))]
        return Table.joined([shard.table(names) for shard in shards], self.path or first.path)

    def _class_names(self, shards: Sequence[Shard], column: str, declared: Sequence[str]) -> list[str]:
        """Labels that are lists, or numbers that each shard may give other names. A withheld one is empty."""
        names: list[str] = []
        for shard in shards:
            cells = Rows([shard]).cells(column) if shard.column(column) else [None] * len(shard.rows)
            place, own = partial(_place_in, shard, column), shard.class_names(column) or declared
            names += Labels.read(cells, place, own, no_label=self.no_label or "", exact=True).names
        return names


def _place_in(shard: Shard, column: str, row: int) -> str:
    return f"column '{column}', {shard.place(row)}"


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
