"""What the sources of tables share: the options that name columns, and the step from columns to inputs."""

import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.columns import ColumnReader, features_by
from nl_plugins.data.free_text import joined_texts
from nl_plugins.data.identifiers import is_identifier
from nl_plugins.data.image_source import ImageSource
from nl_plugins.data.images import is_image
from nl_plugins.data.listing import LABELS_ONLY_HELP, Listing
from nl_plugins.data.messages import listed
from nlcore import Data, InputKind, Table, Unlabelled, UsageError, option, suggestion

_MOST_SHOWN = 40


def column_names(given: str | Sequence[str] | None, find: Callable[[str], str | None]) -> list[str]:
    """Commas divide names, unless a column's own name has them."""
    texts = [given] if isinstance(given, str) else given or ()
    names = (name for text in texts for name in ([text] if find(text) else text.split(",")))
    return [*dict.fromkeys(find(name) or name.strip() for name in names if name.strip())]


@attrs.frozen(eq=False)
class _RowValues:
    table: Table
    names: Sequence[str]
    rows: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> str:
        cells = ((name, self.table.cell(name, self.rows[index])) for name in self.names[:_MOST_SHOWN])
        return "\n".join(f"{name}: {cell.strip()}" for name, cell in cells)


@attrs.define
class TableSource(ImageSource):
    section: ClassVar[str]
    """Its name, for messages that point to an option."""

    label_column: str | tuple[str, ...] = option(
        "label", "The labels to train on, or a column for each annotator."
    )
    clean_column: str | None = option(None, "The right labels. They score the run, and label the test split.")
    annotator_column: str | None = option(None, "Who gave the label, where each answer has a row.")
    id_column: str | None = option(None, "The samples' ids; id if there is such a column.")
    input_column: str | tuple[str, ...] | None = option(None, "The columns to learn from, if not all.")
    ignore: tuple[str, ...] = option((), "Columns that are no inputs.")
    categories: tuple[str, ...] = option(
        (), "Columns that hold categories, though they look like numbers or text."
    )
    identifiers: bool = option(False, "Take counters and columns of ids as features too.", formerly=True)
    labels_only: bool = option(False, LABELS_ONLY_HELP)

    @property
    def _id_name(self) -> str:
        return self.id_column or (self.reading or {}).get("id") or "id"

    @property
    def _one_answer_a_row(self) -> bool:
        return bool(self.annotator_column or (self.reading or {}).get("long"))

    def _remembered(self) -> dict[str, Any]:
        """For `Data.reading`."""
        return {
            key: value for key, value in (("id", self.id_column), ("long", self.annotator_column)) if value
        }

    def _require_ids(self) -> None:
        if self.annotator_column:
            raise UsageError(
                "With --annotator-column, an id must say which sample a row is about. Name --id-column."
            )

    def _taken(self, find: Callable[[str], str | None]) -> set[str | None]:
        """The columns that have another purpose than being inputs."""
        others = (self.clean_column, self.annotator_column, self._id_name, "label", "id", "split")
        return {find(name) for name in (*column_names(self.label_column, find), *others) if name}

    def _named(self, table: Table, setting: str) -> list[str]:
        """The columns that an option lists."""
        option_name = "--input-column" if setting == "input_column" else f"{self.section}.{setting}"
        for name in (names := column_names(getattr(self, setting), table.find)):
            if not table.find(name):
                raise UsageError(
                    f"{option_name} names '{name}', which {table.path} lacks. "
                    + suggestion(name, table.names)
                )
        return names

    def _other_columns(self, table: Table) -> list[str]:
        taken = self._taken(table.find) | {*self._named(table, "ignore")}
        # A column without a name is the row index that pandas or R wrote.
        index = r"(Unnamed: \d+|__index_level_\d+__)?"
        return [name for name in table.names if name not in taken and not re.fullmatch(index, name)]

    def _input_columns(self, table: Table) -> list[str]:
        named = self._named(table, "input_column")
        if labels := {*named} & {
            *column_names(self.label_column, table.find),
            table.find(self.clean_column or ""),
        }:
            raise UsageError(f"--input-column names '{labels.pop()}', which holds the labels. Leave it out.")
        if not (names := named or self._other_columns(table)):
            raise UsageError(
                f"{table.path} has no inputs, only {listed(table.names)}. Add a column of text or of image paths, "
                "or columns of numbers."
            )
        return names

    def _without_identifiers(self, table: Table, rows: NDArray[np.int64]) -> tuple[list[str], list[str]]:
        """The input columns, and notes."""
        names, kept = self._input_columns(table), self.identifiers or self.input_column
        left_out = [] if kept else [name for name in names if is_identifier(table, name, rows)]
        if left_out == names:
            return names, [
                f"All features only count or name the rows: {listed(names, 8)}. If they are images' names without "
                "the extension, name the images' folder with --data-dir."
            ]
        note = (
            f"Left out, as they only count or name the rows: {listed(left_out, 8)}. "
            f"To keep them: --set {self.section}.identifiers=true."
        )
        return [name for name in names if name not in left_out], [note] if left_out else []

    def _with_columns(self, table: Table, listing: Listing, rows: NDArray[np.int64], **facts: Any) -> Data:
        """`rows` are the table's, one for each of the listing's samples."""
        names, notes = self._without_identifiers(table, rows)
        trained = listing.splits == "train"
        reader = ColumnReader(table, rows[trained], listing.labels[trained], self.section)
        found = reader.kinds(names, self._named(table, "categories"), named=bool(self.input_column))
        if texts := reader.only_texts(found):
            if all(is_image(cell.strip()) for cell in table.text(texts[0], 20)):
                raise UsageError(
                    f"The column '{texts[0]}' of {table.path} holds paths of images. Save the table as CSV, or put "
                    "the images' bytes in it."
                )
            notes += reader.notes(found, {})
            reading = self._remembered() | {"texts": texts}
            return listing.with_inputs(
                joined_texts(table, texts)[rows], notes=notes, columns=texts, reading=reading, **facts
            )
        readings, features, said = reader.learned(found)
        if not readings:
            raise UsageError(
                f"{table.path} has no column to learn from. {' '.join(said)} Add numbers, categories or text."
            )
        return listing.with_inputs(
            features if len(rows) == len(table) else features[rows],
            captions=lambda some: _RowValues(table, names, rows[some]),
            notes=notes + said,
            columns=[*readings],
            reading=self._remembered() | {"columns": readings},
            **facts,
        )

    def _new_rows(self, table: Table, shape: tuple[int, ...], columns: Sequence[str] | None) -> NDArray[Any]:
        """Every row's inputs, as a model that trained on these columns takes them."""
        if (kind := InputKind.of(shape).name) == "images":
            raise UsageError(
                f"The model takes images, but no column of {table.path} holds them or their paths. Add one."
            )
        if kind == "text":
            return joined_texts(table, self._named(table, "input_column") or columns or self._one_text(table))
        if self.reading and "columns" in self.reading:
            return features_by(table, self.reading["columns"], self.section)
        return table.numbers(columns or self._input_columns(table))

    def _one_text(self, table: Table) -> list[str]:
        if len(names := [name] if (name := table.find("text")) else self._input_columns(table)) > 1:
            raise UsageError(
                f"Which of {listed(names)} in {table.path} holds the text? Name it with --input-column."
            )
        return names

    def _once_each(self, new: Unlabelled) -> Unlabelled:
        """A table with a row for each answer repeats its samples."""
        if not (self._one_answer_a_row and new.ids and isinstance(new.inputs, np.ndarray)):
            return new
        rows = np.sort(np.unique(new.ids, return_index=True)[1])
        return attrs.evolve(new, inputs=new.inputs[rows], ids=[new.ids[row] for row in rows])
