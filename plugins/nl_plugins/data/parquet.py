import re
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from attrs.validators import ge

from nl_plugins.data import images
from nl_plugins.data.classes import Labels, Place
from nl_plugins.data.confusions import cifar10_confusions
from nl_plugins.data.messages import listed
from nl_plugins.data.shards import Rows, Shard, holds_features, holds_images
from nl_plugins.data.splits import SPLITS
from nl_plugins.data.spool import Spool
from nlcore import Data, DataSource, Samples, UsageError, option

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
    image_size: int | None = option(None, "The side that larger or unequal images are read at.", ge(1))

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

    def load(self) -> Data:
        if self.path is None:
            raise UsageError("The data parquet needs a file or a folder. Give its path: --data PATH.")
        splits = _splits(self.path)
        train, test = Rows(splits["train"] + splits["val"]), Rows(splits["test"])
        first, trained = train.shards[0], len(Rows(splits["train"]))
        declared = first.class_names(self.label_column)
        if self.clean_column and not declared:
            declared = first.class_names(self.clean_column)

        given = _labels(train, self.label_column, declared)
        classes = declared or Labels(given.names[:trained], given.place).classes()
        labels, clean, test_labels = given.positions(classes), None, None
        if self.clean_column:
            clean = _labels(train, self.clean_column, declared).positions(classes)
        if test and (self.clean_column or _is_labelled(test, self.label_column, declared)):
            test_labels = _labels(test, self.clean_column or self.label_column, declared).positions(classes)

        unscored = (
            f"The test split has no labels in the column '{self.label_column}', so there will be no test "
            "accuracy. If another column holds the right labels, name it with --clean-column."
        )
        ids, column = _ids(train), self._input_column(first)
        inputs = self._inputs(column, [train] if test_labels is None else [train, test])
        return Data(
            Samples(inputs[0], labels, clean=clean, ids=ids),
            classes,
            test=None if test_labels is None else Samples(inputs[1], test_labels),
            validation_rows=np.arange(trained, len(train)) if splits["val"] else None,
            confusions=cifar10_confusions(classes),
            folder=self.path if self.path.is_dir() else self.path.parent,
            notes=[unscored] if test and test_labels is None else [],
        )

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

    def _inputs(self, column: str, splits: list[Rows]) -> list[Any]:
        if not holds_images(splits[0].shards[0].schema.field(column).type):
            return [rows.features(column) for rows in splits]
        inputs, shape = [], None
        for rows in splits:
            fits = sum(shard.path.stat().st_size for shard in rows.shards) <= images.MEMORY_LIMIT
            files = list(rows.image_files(column)) if fits else Spool(rows.image_files(column))
            shape = shape or images.common_shape(files, self.image_size)
            inputs.append(images.Images(files, shape, rows.place).load())
        return inputs


def _files_in(folder: Path) -> list[Path]:
    """A repository on the Hugging Face Hub keeps its shards in `data`."""
    for place in (folder, folder / "data"):
        files = [path for path in place.glob("[!._]*") if path.suffix.lower() in _SUFFIXES]
        if files:
            return sorted(files, key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(20), path.name))
    return []


def _splits(path: Path) -> dict[str, list[Shard]]:
    files = _files_in(path) if path.is_dir() else [path]
    named = {
        file: next((SPLITS[s] for s in SPLITS if file.name.lower().startswith(s)), None) for file in files
    }
    splits: dict[str, list[Shard]] = {"train": [], "val": [], "test": []}
    one_table = not path.is_dir() or not any(named.values())
    for file, split in named.items():
        shard = Shard.open(file)
        if one_table:
            parts = _divide(shard) if shard.column("split") else {"train": shard}
        elif split:
            parts = {split: shard}
        else:
            continue
        for name, part in parts.items():
            splits[name] += [part] if len(part.rows) else []
    if not splits["train"]:
        raise UsageError(
            f"{path} holds no training rows. Give a Parquet file that has some, or a folder with train*.parquet."
        )
    return splits


def _divide(shard: Shard) -> dict[str, Shard]:
    rows: dict[str, list[int]] = {}
    for row, cell in enumerate(Rows([shard]).cells("split")):
        if (split := SPLITS.get(str(cell).strip().lower())) is None:
            what = "missing" if cell is None else f"'{cell}'"
            raise UsageError(f"The split in {shard.place(row)} is {what}. Make it train, val or test.")
        rows.setdefault(split, []).append(row)
    return {split: attrs.evolve(shard, rows=np.array(members)) for split, members in rows.items()}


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


def _ids(rows: Rows) -> list[str] | None:
    if not rows.shards[0].column("id"):
        if len({shard.path for shard in rows.shards}) > 1:
            return None
        return [str(row) for shard in rows.shards for row in shard.rows.tolist()]
    seen: dict[str, int] = {}
    for row, cell in enumerate(rows.cells("id")):
        if cell is None or not str(cell).strip():
            raise UsageError(f"The id in {rows.place(row)} is missing. Give every sample one.")
        if (first := seen.setdefault(str(cell), row)) != row:
            raise UsageError(
                f"The id '{cell}' is in both {rows.place(first)} and {rows.place(row)}. "
                "Give each sample its own, or remove the column."
            )
    return list(seen)
