import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.copying import Changes, by_row, copy_without, of_part
from nl_plugins.data.image_paths import ImageFinder
from nl_plugins.data.images import is_image
from nl_plugins.data.label_studio_tasks import is_export
from nl_plugins.data.labelled_table import column_names
from nl_plugins.data.listing import split_names, unique_ids
from nl_plugins.data.messages import listed, reading
from nl_plugins.data.split_words import SPLITS
from nl_plugins.data.table_files import SUFFIXES, joined_table, tables_in
from nl_plugins.data.table_source import TableSource
from nl_plugins.data.totals import without_totals
from nlcore import Data, InputKind, Table, Unlabelled, UsageError, option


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
        return (path.name.lower().endswith((*SUFFIXES, ".txt")) and not is_export(path)) or bool(
            tables_in(path)
        )

    @classmethod
    def example_options(cls, folder: Path, data: Data) -> dict[str, object]:
        (folder / "example.csv").write_text("height,label\n1.5,short\n1.9,tall\n")
        return {"path": folder / "example.csv"}

    def _table(self, inputs: Sequence[str] = ()) -> tuple[Table, list[str]]:
        """The samples' rows, and notes."""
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
        if self.frame is not None:  # each of its rows has its place in the caller's arrays
            return table, []
        samples = without_totals(table, column_names(labels, table.find)[0])
        totals = [table.place(row) for row in range(len(samples), len(table))]
        return samples, [f"Passed over as totals: {listed(totals)}."] if totals else []

    def load(self) -> Data:
        table, notes = self._table()
        splits = _splits(table)
        if "train" not in splits:
            raise UsageError(f"{table.path} has no row whose split is 'train'. Mark the training rows so.")
        column = self._image_column(table)
        listing, rows = self._listing(table, splits, self._ids_or_paths(table, splits, column))
        listing = attrs.evolve(listing, notes=[*notes, *listing.notes])
        if column:
            files = self._files(table, column)
            facts: dict[str, Any] = {
                "folder": self._home(table),
                "reading": self._remembered() | {"input": column},
            }
            return self._with_images(listing, [files[row] for row in rows], **facts)
        numbered = not self._has_ids(table)
        return self._with_columns(
            table, listing, rows, folder=self._home(table), ids_are_row_numbers=numbered
        )

    def unlabelled(self, shape: tuple[int, ...], columns: Sequence[str] | None) -> Unlabelled:
        if self.path and self.path.suffix.lower() == ".txt" and InputKind.of(shape).name == "text":
            with reading(self.path, "UTF-8 text", "Save it as that."):
                lines = {
                    str(n): line
                    for n, line in enumerate(self.path.read_text("utf-8-sig").split("\n"))
                    if line.strip()
                }
            return Unlabelled([*lines.values()], [*lines])
        table, notes = self._table(columns or [self._id_name, "label"])
        column = None if columns else self._image_column(table)
        tested = table.text("split") if table.find("split") else [""] * len(table)
        splits = np.array([SPLITS.get(cell.strip().lower(), "train") for cell in tested])
        ids = self._ids_or_paths(table, splits, column)
        if column:
            new = self._new_images(self._files(table, column), ids, shape)
        else:
            new = self._new_rows(table, ids, shape, columns)
        return self._once_each(attrs.evolve(new, notes=[*notes, *new.notes]))

    def write_corrected(self, train: Changes, test: Changes, out: Path) -> None:
        table, _ = self._table()
        splits = _splits(table)
        image_column = self._image_column(table)
        ids = self._ids_or_paths(table, splits, image_column)
        (column,) = column_names(self.label_column, table.find)
        cells = by_row(ids, (splits == "test").tolist(), train, test)
        if not table.path.is_dir():
            out.write_bytes(table.edited(column, cells))
            return
        paths, start = tables_in(table.path), 0
        # Beside a metadata.csv, other programs refuse a picture that has no row.
        pictures = dict(enumerate(self._files(table, image_column))) if image_column else {}
        kept = {file for row, file in pictures.items() if cells.get(row, "") is not None}
        copy_without(table.path, {*paths, *pictures.values()} - kept, out)
        for part in (Table.read(path, [column]) for path in paths):
            own = of_part(cells, start, len(part))
            content = part.edited(column, own) if own else part.path.read_bytes()
            (out / part.path.relative_to(table.path)).write_bytes(content)
            start += len(part)

    def _label_cells(self, table: Table, name: str) -> list[str]:
        """Spaces around a cell are layout, even where labels are exact."""
        return [unicodedata.normalize("NFC", cell.strip()) for cell in super()._label_cells(table, name)]

    def _ids_or_paths(self, table: Table, splits: NDArray[np.str_], image_column: str | None) -> list[str]:
        if image_column and not self._has_ids(table):
            return unique_ids(_paths(table, image_column), table.place, self._one_answer_a_row)
        return self._ids(table, splits)

    def _image_column(self, table: Table) -> str | None:
        named = self._named(table, "input_column") or self._trained_input(table.find)
        ignored = self._named(table, "ignore")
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
