from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.copying import Changes, by_row, copy_without
from nl_plugins.data.image_paths import ImageFinder
from nl_plugins.data.images import is_image
from nl_plugins.data.labelling import LabelledRows, Rows
from nl_plugins.data.listing import no_inputs, split_names, unique_ids
from nl_plugins.data.messages import listed, reading
from nl_plugins.data.table_files import SUFFIXES, joined_table, tables_in
from nl_plugins.data.table_source import TableSource, column_names
from nl_plugins.data.typed_labels import typed_labels
from nlcore import Data, InputKind, Labels, Table, Unlabelled, UsageError, option


@attrs.define
class Csv(TableSource):
    """A table with labels, and with text, image paths, or numbers, categories and dates.

    It is a CSV, JSON Lines, an `.xlsx` sheet, a DataFrame, or a folder with a table for each split. A `split`
    column divides it, and an `id` column names the samples; without one they go by their path, or else by their
    row number from 0. A test split that has no labels is left out.
    """

    argument, section = "path", "csv"

    path: Path | None = option(None, "The file or the folder.")
    data_dir: Path | None = option(None, "The folder that image paths start from; by default the file's own.")
    frame: Any = attrs.field(init=False, default=None, repr=False, eq=False)
    """A caller's DataFrame, which stands in for the file."""

    @classmethod
    def accepts(cls, text: str) -> bool:
        path = Path(text).expanduser()
        return path.suffix.lower() in (*SUFFIXES, ".txt") or bool(tables_in(path))

    @classmethod
    def example_options(cls, folder: Path, data: Data) -> dict[str, object]:
        (folder / "example.csv").write_text("height,label\n1.5,short\n1.9,tall\n")
        return {"path": folder / "example.csv"}

    def _table(self, inputs: Sequence[str] = ()) -> Table:
        labels = [self.label_column] if isinstance(self.label_column, str) else self.label_column
        expected = inputs or [*labels, *column_names(labels, lambda name: None)]
        if self.frame is not None:
            table = Table.of(self.frame, Path("the DataFrame"))
        elif self.path is None:
            raise UsageError(
                "The data csv needs a file. Give its path, --data FILE.csv, or a DataFrame as data=."
            )
        else:
            table = (
                joined_table(self.path, expected) if tables_in(self.path) else Table.read(self.path, expected)
            )
        if not len(table):
            raise UsageError(f"{table.path} has a header and no rows. Give it a row for each sample.")
        return table

    def load(self) -> Data:
        table = self._table()
        splits = _splits(table)
        if "train" not in splits:
            raise UsageError(f"{table.path} has no row whose split is 'train'. Mark the training rows so.")

        def labels(name: str, rows: Rows, no_label: str | None) -> Labels:
            cells = table.text(name)
            return typed_labels(
                [cells[row] for row in rows],
                lambda row: f"column '{name}', {table.place(rows[row])}",
                no_label,
            )

        column = self._image_column(table)
        annotators = table.text(self.annotator_column) if self.annotator_column else None
        labelled = LabelledRows(self._ids(table, column), splits, table.place, labels, annotators)
        listing, rows = labelled.listing(
            column_names(self.label_column, table.find), self.clean_column, self.no_label
        )
        if column:
            files = self._files(table, column)
            facts: dict[str, Any] = {"folder": self._home(table), "reading": self._remembered()}
            return self._with_images(listing, [files[row] for row in rows], **facts)
        if self.labels_only:
            return listing.with_inputs(no_inputs(len(rows)), reading=self._remembered())
        return self._with_columns(table, listing, rows, folder=self._home(table))

    def unlabelled(self, shape: tuple[int, ...], columns: Sequence[str] | None) -> Unlabelled:
        if self.path and self.path.suffix.lower() == ".txt" and InputKind.of(shape).name == "text":
            with reading(self.path, "UTF-8 text", "Save it as that."):
                lines = {
                    str(n): line
                    for n, line in enumerate(self.path.read_text("utf-8-sig").split("\n"))
                    if line.strip()
                }
            return Unlabelled([*lines.values()], [*lines])
        table = self._table(columns or [self._id_name, "label"])
        if column := None if columns else self._image_column(table):
            return self._once_each(
                self._new_images(self._files(table, column), self._ids(table, column), shape)
            )
        return self._once_each(Unlabelled(self._new_rows(table, shape, columns), self._ids(table, None)))

    def write_corrected(self, train: Changes, test: Changes, out: Path) -> None:
        table = self._table()
        ids, (column,) = (
            self._ids(table, self._image_column(table)),
            column_names(self.label_column, table.find),
        )
        cells, start = by_row(ids, (_splits(table) == "test").tolist(), train, test), 0
        if not table.path.is_dir():
            out.write_bytes(table.edited(column, cells))
            return
        copy_without(table.path, paths := tables_in(table.path), out)
        for part in (Table.read(path, [column]) for path in paths):
            own = {row - start: cell for row, cell in cells.items() if 0 <= row - start < len(part)}
            content, start = part.edited(column, own) if own else part.path.read_bytes(), start + len(part)
            (out / part.path.relative_to(table.path)).write_bytes(content)

    def _ids(self, table: Table, image_column: str | None) -> list[str]:
        if self.id_column or table.find(self._id_name):
            return unique_ids(table.text(self._id_name), table.place, self._one_answer_a_row)
        if image_column:
            return unique_ids(_paths(table, image_column), table.place, self._one_answer_a_row)
        self._require_ids()
        return [*map(str, range(len(table)))]

    def _image_column(self, table: Table) -> str | None:
        named, ignored = self._named(table, "input_column"), self._named(table, "ignore")
        names = named or [name for name in table.names if name and name not in ignored]
        finder, ids = ImageFinder(self._folder(table)), table.find(self._id_name)
        others = self._taken(table.find) - {ids}
        names = [name for name in names if _holds_paths(table, name, finder)] or [
            name
            for name in names
            if (self.data_dir or named) and name not in others and _names_images(table, name, finder)
        ]
        names = [name for name in names if name != ids] or names
        if len(names) > 1:
            raise UsageError(
                f"{table.path} has several columns of image paths: {listed(names)}. "
                f"Choose one, as in --input-column {names[0]}."
            )
        if names and len(named) > 1:
            raise UsageError(
                f"'{names[0]}' holds image paths, which cannot be joined with other columns. Name it alone."
            )
        if not names:
            return None
        # File names may serve as ids alone, for features or probabilities that were computed from the files.
        optional = not named and (self.labels_only or (names[0] == ids and self._other_columns(table)))
        return None if optional and not finder.has(_paths(table, names[0], 1)[0]) else names[0]

    def _home(self, table: Table) -> Path:
        return table.path if table.path.is_dir() else table.path.parent

    def _folder(self, table: Table) -> Path:
        return self.data_dir or self._home(table)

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


def _splits(table: Table) -> NDArray[np.str_]:
    return (
        split_names(table.text("split"), table.place) if table.find("split") else np.full(len(table), "train")
    )


def _holds_paths(table: Table, column: str, finder: ImageFinder) -> bool:
    """A text may end in a picture's name too, but few of them do."""
    paths = [path for path in _paths(table, column, 20) if path]
    images = [path for path in paths if is_image(path)]
    return 2 * len(images) > len(paths) or any(map(finder.has, images))


def _names_images(table: Table, column: str, finder: ImageFinder) -> bool:
    """Without their extensions. A feature's values may be some files' names too, but they repeat."""
    paths = _paths(table, column, 20)
    return len(set(paths)) == len(paths) and all(map(finder.has, paths))


def _paths(table: Table, column: str, most: int | None = None) -> list[str]:
    return [cell.strip().replace("\\", "/").removeprefix("./") for cell in table.text(column, most)]
