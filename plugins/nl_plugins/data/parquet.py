import re
from itertools import compress
from pathlib import Path

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from attrs.validators import ge
from numpy.typing import NDArray

from nl_plugins.data import images
from nl_plugins.data.listing import (
    IMAGE_SIZE_HELP,
    LABELS_ONLY_HELP,
    SKIP_BROKEN_HELP,
    SPLITS,
    Listing,
    no_inputs,
    split_names,
    unique_ids,
    unlabelled_images,
)
from nl_plugins.data.messages import Place, listed
from nl_plugins.data.shards import Rows, Shard, holds_features, holds_images
from nl_plugins.data.spool import Spool
from nlcore import Data, DataSource, Labels, Unlabelled, UsageError, option

_SUFFIXES = (".parquet", ".pq")


@attrs.define
class Parquet(DataSource):
    """A Parquet file, or a folder of `train*`, `val*` and `test*` shards, as Hugging Face writes them.

    One column holds images or embeddings. A `split` column divides a single table, and an `id` column names
    the samples. A test split that has no labels is left out.
    """

    argument = "path"

    path: Path | None = option(None, "The file or the folder.")
    label_column: str = option("label", "The labels to train on.")
    clean_column: str | None = option(None, "The right labels. They score the run, and label the test split.")
    input_column: str | None = option(None, "The images or embeddings, where several columns could be meant.")
    image_size: int | None = option(None, IMAGE_SIZE_HELP, ge(1))
    skip_broken: bool = option(False, SKIP_BROKEN_HELP)
    labels_only: bool = option(False, LABELS_ONLY_HELP)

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
        named = {
            file: next((SPLITS[s] for s in SPLITS if file.name.lower().startswith(s)), None) for file in files
        }
        if self.path.is_dir() and any(named.values()):
            order = [
                (file, split) for split in ("train", "val", "test") for file in files if named[file] == split
            ]
            shards = [Shard.open(file) for file, _ in order]
            return shards, np.repeat([split for _, split in order], [len(shard.rows) for shard in shards])
        rows = Rows([Shard.open(file) for file in files])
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
        rows, notes, first = Rows(shards), [], shards[0]
        ids = _ids(rows, splits)
        declared = first.class_names(self.label_column) or first.class_names(self.clean_column or "")
        if "test" in splits and not (
            self.clean_column or _is_labelled(rows.part(splits == "test"), self.label_column, declared)
        ):
            kept = splits != "test"
            rows, splits, ids = rows.part(kept), splits[kept], list(compress(ids, kept))
            notes.append(
                f"The test split has no labels in the column '{self.label_column}', so there will be no test "
                "accuracy. If another column holds the right labels, name it with --clean-column."
            )
        labelled = splits != "test" if self.clean_column else np.full(len(rows), True)
        given = _labels(rows.part(labelled), self.label_column, declared)
        classes = declared or given.of_rows(splits[labelled] == "train").classes()
        labels = np.zeros(len(rows), np.int64)
        labels[labelled] = given.positions(classes)
        clean = _labels(rows, self.clean_column, declared).positions(classes) if self.clean_column else None
        listing = Listing(ids, splits, classes, labels, clean)
        facts = {
            "folder": self.path if self.path and self.path.is_dir() else first.path.parent,
            "notes": notes,
        }
        if self.labels_only and not any(holds_images(field.type) for field in first.schema):
            return listing.with_features(no_inputs(len(rows)), **facts)
        column = self._input_column(first)
        if holds_images(first.schema.field(column).type):
            return listing.with_images(
                _files(rows, column), self.image_size, self.skip_broken, rows.place, **facts
            )
        return listing.with_features(rows.features(column), **facts)

    def unlabelled(self, shape: tuple[int, ...], columns: object) -> Unlabelled:
        shards, splits = self._shards()
        rows, column = Rows(shards), self._input_column(shards[0])
        ids = _ids(rows, splits)
        if holds_images(shards[0].schema.field(column).type):
            return unlabelled_images(_files(rows, column), ids, shape, self.skip_broken, rows.place)
        return Unlabelled(rows.features(column), ids)

    def _input_column(self, shard: Shard) -> str:
        if self.input_column:
            return shard.require(self.input_column)
        taken = {shard.column(name) for name in (self.label_column, self.clean_column, "id") if name}
        names: list[str] = [
            field.name
            for field in shard.schema
            if field.name not in taken and (holds_images(field.type) or holds_features(field.type))
        ]
        if not names:
            raise UsageError(
                f"{shard.path} has no column of images or embeddings, only {listed(shard.schema.names)}. "
                "Add one that holds an image file's bytes, or a list of numbers, in each row."
            )
        if len(names) > 1:
            raise UsageError(
                f"{shard.path} has several columns that could be the inputs: {listed(names)}. "
                f"Choose one, as in --set parquet.input_column={names[0]}."
            )
        return names[0]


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


def _labels(rows: Rows, column: str, declared: tuple[str, ...]) -> Labels:
    names: list[str] = []
    for shard in rows.shards:  # each may number the classes in its own way
        part = Rows([shard])
        place = _place_in(part, column)
        names += Labels.read(part.cells(column), place, shard.class_names(column) or declared).names
    return Labels(names, _place_in(rows, column))


def _place_in(rows: Rows, column: str) -> Place:
    return lambda row: f"column '{column}', {rows.place(row)}"


def _is_labelled(test: Rows, column: str, declared: tuple[str, ...]) -> bool:
    withheld = (None, -1) if declared else (None,)  # Hugging Face marks a withheld label as -1
    shards = [shard for shard in test.shards if shard.column(column)]
    return any(cell not in withheld for cell in Rows(shards).cells(column))


def _ids(rows: Rows, splits: NDArray[np.str_]) -> list[str]:
    """The test split may count its own ids from the start again."""
    ids = np.arange(len(rows)).astype(str).astype(object)
    for chosen in (splits != "test", splits == "test"):
        part = rows.part(chosen)
        if part.shards and all(shard.column("id") for shard in part.shards):
            ids[chosen] = unique_ids(part.cells("id"), part.place)
    return list(ids)
