import re
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np
from attrs.validators import ge

from nl_plugins.data.columns import features_by, learned
from nl_plugins.data.identifiers import is_identifier
from nl_plugins.data.image_paths import ImageFinder
from nl_plugins.data.images import is_image
from nl_plugins.data.listing import (
    IMAGE_SIZE_HELP,
    LABELS_ONLY_HELP,
    SKIP_BROKEN_HELP,
    Listing,
    no_inputs,
    split_names,
    unique_ids,
    unlabelled_images,
)
from nl_plugins.data.messages import listed
from nl_plugins.data.typed_labels import typed_labels
from nlcore import Data, DataSource, InputKind, Labels, Table, Unlabelled, UsageError, option, suggestion


@attrs.define
class Csv(DataSource):
    """A table with a label column, and either a column of image paths or columns of numbers, categories and dates.

    A `split` column divides it, and an `id` column names the samples; without one they go by their path, or
    else by their row number from 0. A test split that has no labels is left out.
    """

    argument = "path"

    path: Path | None = option(None, "The file.")
    label_column: str = option("label", "The labels to train on.")
    clean_column: str | None = option(None, "The right labels. They score the run, and label the test split.")
    input_column: str | None = option(None, "The image paths, where several columns could be meant.")
    ignore: tuple[str, ...] = option((), "Columns that are no features.")
    categories: tuple[str, ...] = option(
        (), "Columns that hold categories, though they look like numbers or text."
    )
    identifiers: bool = option(False, "Take counters and columns of ids as features too.", formerly=True)
    data_dir: Path | None = option(None, "The folder that image paths start from; by default the file's own.")
    image_size: int | None = option(None, IMAGE_SIZE_HELP, ge(1))
    skip_broken: bool = option(False, SKIP_BROKEN_HELP)
    labels_only: bool = option(False, LABELS_ONLY_HELP)

    @classmethod
    def accepts(cls, text: str) -> bool:
        return Path(text).suffix.lower() in (".csv", ".tsv", ".txt")

    @classmethod
    def example_options(cls, folder: Path, data: Data) -> dict[str, object]:
        (folder / "example.csv").write_text("height,label\n1.5,short\n1.9,tall\n")
        return {"path": folder / "example.csv"}

    def _table(self, expected: Sequence[str]) -> Table:
        if self.path is None:
            raise UsageError("The data csv needs a file. Give its path: --data FILE.csv.")
        if not len(table := Table.read(self.path, expected)):
            raise UsageError(f"{self.path} has a header and no rows. Give it a row for each sample.")
        return table

    def load(self) -> Data:
        table = self._table([self.label_column])
        cells = table.text(self.clean_column or self.label_column)
        splits = (
            split_names(table.text("split"), table.place)
            if table.find("split")
            else np.full(len(table), "train")
        )
        if "train" not in splits:
            raise UsageError(f"{table.path} has no row whose split is 'train'. Mark the training rows so.")
        unscored = "test" in splits and not any(
            cells[row].strip() for row in np.flatnonzero(splits == "test")
        )
        rows = np.flatnonzero((splits != "test") | (not unscored))
        notes = ["The test rows have no labels, so there will be no test accuracy."] if unscored else []
        column = self._image_column(table)
        listing = self._listing(table, column, rows, splits[rows])
        if column:
            files = self._files(table, column)
            return listing.with_images(
                [files[row] for row in rows],
                self.image_size,
                self.skip_broken,
                folder=table.path.parent,
                notes=notes,
            )
        if self.labels_only:
            return listing.with_features(no_inputs(len(rows)))
        names = self._feature_columns(table)
        left_out = [] if self.identifiers else [name for name in names if is_identifier(table, name)]
        if left_out == names:
            notes.append(
                f"All features only count or name the rows: {listed(names, 8)}. If they are images' names without "
                "the extension, name the images' folder with --data-dir."
            )
        elif left_out:
            names = [name for name in names if name not in left_out]
            notes.append(
                f"Left out, as they only count or name the rows: {listed(left_out, 8)}. "
                "To keep them: --set csv.identifiers=true."
            )
        trained, categorical = listing.splits == "train", self._named(table, "categories")
        readings, features, said = learned(table, names, rows[trained], listing.labels[trained], categorical)
        if not readings:
            raise UsageError(
                f"{table.path} has no column to learn from. {' '.join(said[1:])} Add numbers or categories."
            )
        facts = {
            "folder": table.path.parent,
            "notes": notes + said,
            "columns": [*readings],
            "reading": {"columns": readings},
        }
        return listing.with_features(features[rows] if unscored else features, **facts)

    def _listing(self, table: Table, column: str | None, rows: np.ndarray, splits: np.ndarray) -> Listing:
        def labels(name: str, chosen: np.ndarray) -> Labels:
            cells = table.text(name)
            return typed_labels(
                [cells[row] for row in chosen], lambda row: f"column '{name}', {table.place(chosen[row])}"
            )

        # Where the clean column labels the test rows, their own label may be blank.
        labelled = splits != "test" if self.clean_column else np.full(len(rows), True)
        given = labels(self.label_column, rows[labelled])
        classes = given.of_rows(splits[labelled] == "train").classes()
        positions = np.zeros(len(rows), np.int64)
        positions[labelled] = given.positions(classes)
        clean = labels(self.clean_column, rows).positions(classes) if self.clean_column else None
        ids = _ids(table, column)
        return Listing([ids[row] for row in rows], splits, classes, positions, clean)

    def unlabelled(self, shape: tuple[int, ...], columns: Sequence[str] | None) -> Unlabelled:
        table = self._table(columns or ["id", self.label_column])
        if column := None if columns else self._image_column(table):
            return unlabelled_images(self._files(table, column), _ids(table, column), shape, self.skip_broken)
        if InputKind.of(shape).name == "images":
            raise UsageError(
                f"The model takes images, but no column of {table.path} holds their paths. Add one."
            )
        if self.reading and "columns" in self.reading:
            return Unlabelled(features_by(table, self.reading["columns"]), _ids(table, None))
        return Unlabelled(table.numbers(columns or self._feature_columns(table)), _ids(table, None))

    def _image_column(self, table: Table) -> str | None:
        if self.input_column:
            return self.input_column
        ignored = self._named(table, "ignore")
        names = [name for name in table.names if name and name not in ignored]
        finder, labels = (
            ImageFinder(self._folder(table)),
            {table.find(each) for each in (self.label_column, self.clean_column) if each},
        )
        names = [name for name in names if any(is_image(cell.strip()) for cell in table.text(name, 20))] or [
            name
            for name in names
            if self.data_dir and name not in labels and _names_images(table, name, finder)
        ]
        names = [name for name in names if name != table.find("id")] or names
        if len(names) > 1:
            raise UsageError(
                f"{table.path} has several columns of image paths: {listed(names)}. "
                f"Choose one, as in --set csv.input_column={names[0]}."
            )
        if not names:
            return None
        # File names may serve as ids alone, for features or probabilities that were computed from the files.
        optional = self.labels_only or (names[0] == table.find("id") and self._other_columns(table))
        return None if optional and not finder.has(_paths(table, names[0], 1)[0]) else names[0]

    def _folder(self, table: Table) -> Path:
        return self.data_dir or table.path.parent

    def _files(self, table: Table, column: str) -> list[Path]:
        folder, paths = self._folder(table), _paths(table, column)
        if "" in paths:
            raise UsageError(f"The image path in {table.place(paths.index(''))} is missing. Fill it in.")
        files = [*map(ImageFinder(folder).find, paths)]
        if not any(map(Path.exists, files[:100])):
            raise UsageError(
                f"There is no {files[0]}, nor the images after it. If their paths start from another folder than "
                "the table's own, name it with --data-dir."
            )
        return files

    def _named(self, table: Table, setting: str) -> set[str | None]:
        """The columns that an option lists."""
        for name in (names := getattr(self, setting)):
            if not table.find(name):
                raise UsageError(
                    f"csv.{setting} names '{name}', which {table.path} lacks. {suggestion(name, table.names)}"
                )
        return {table.find(name) for name in names}

    def _other_columns(self, table: Table) -> list[str]:
        others = (self.label_column, self.clean_column, "label", "id", "split")
        taken = self._named(table, "ignore") | {table.find(name) for name in others if name}
        # A column without a name is the row index that pandas or R wrote.
        return [
            name for name in table.names if name not in taken and not re.fullmatch(r"(Unnamed: \d+)?", name)
        ]

    def _feature_columns(self, table: Table) -> list[str]:
        if not (names := self._other_columns(table)):
            raise UsageError(
                f"{table.path} has no inputs, only {listed(table.names)}. Add a column of image paths, "
                "or columns of numbers."
            )
        return names


def _names_images(table: Table, column: str, finder: ImageFinder) -> bool:
    """Without their extensions. A feature's values may be some files' names too, but they repeat."""
    paths = _paths(table, column, 20)
    return len(set(paths)) == len(paths) and all(map(finder.has, paths))


def _paths(table: Table, column: str, most: int | None = None) -> list[str]:
    return [cell.strip().replace("\\", "/").removeprefix("./") for cell in table.text(column, most)]


def _ids(table: Table, image_column: str | None) -> list[str]:
    if table.find("id"):
        return unique_ids(table.text("id"), table.place)
    return unique_ids(_paths(table, image_column) if image_column else range(len(table)), table.place)
