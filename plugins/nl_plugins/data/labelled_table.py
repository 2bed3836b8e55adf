"""The roles of a table's columns: labels, ids, groups, times and weights, and the samples that they list."""

import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.identifiers import are_groups, is_named_like_groups
from nl_plugins.data.image_source import ImageSource
from nl_plugins.data.labelling import LabelledRows, Rows
from nl_plugins.data.listing import (
    EXACT_LABELS_HELP,
    GROUPS_HELP,
    LABELS_ONLY_HELP,
    Listing,
    unique_ids,
)
from nl_plugins.data.times import times_in
from nlcore import Labels, Table, UsageError, option, suggestion

DECIMAL_MARKS = {"auto": None, "point": ".", "comma": ","}
ROW_INDEX = re.compile(r"(Unnamed: \d+|__index_level_\d+__)?")
"""The names, or no name, under which pandas and R write it."""


def column_names(given: str | Sequence[str] | None, find: Callable[[str], str | None]) -> list[str]:
    """Commas divide names, unless a column's own name has them."""
    texts = [given] if isinstance(given, str) else given or ()
    names = (name for text in texts for name in ([text] if find(text) else text.split(",")))
    return [*dict.fromkeys(find(name) or name.strip() for name in names if name.strip())]


@attrs.define
class LabelledTable(ImageSource):
    section: ClassVar[str]
    """Its name, for messages that point to an option."""

    label_column: str | tuple[str, ...] = option(
        "label", "The labels to train on, or a column for each annotator."
    )
    clean_column: str | None = option(None, "The right labels. They score the run, and label the test split.")
    annotator_column: str | None = option(None, "Who gave the label, where each answer has a row.")
    group_column: str | None = option(None, GROUPS_HELP + " It is no input.")
    find_groups: bool = option(
        True, "Without it, take a column of people's or sessions' ids that repeat.", formerly=False
    )
    time_column: str | None = option(None, "Dates or numbers that order the rows. The latest are held out.")
    weight_column: str | None = option(None, "How much each row counts in training. It is no input.")
    id_column: str | None = option(None, "The samples' ids; id if there is such a column.")
    input_column: str | tuple[str, ...] | None = option(None, "The columns to learn from, if not all.")
    ignore: tuple[str, ...] = option((), "Columns that are no inputs.")
    categories: tuple[str, ...] = option(
        (), "Columns that hold categories, though they look like numbers or text."
    )
    decimal: Literal["auto", "point", "comma"] = option("auto", "The decimal mark of numbers that are text.")
    identifiers: bool = option(False, "Take counters and columns of ids as features too.", formerly=True)
    personal: bool = option(False, "Take columns that identify people as features too.", formerly=True)
    exact_labels: bool = option(False, EXACT_LABELS_HELP, formerly=True)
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

    def _has_ids(self, table: Table) -> bool:
        return bool(self.id_column or table.find(self._id_name))

    def _ids(self, table: Table, splits: NDArray[np.str_]) -> list[str]:
        """Row numbers stand in for ids. The test split may count its own from the start again, or have none."""
        ids = np.arange(len(table)).astype(str).astype(object)
        if not self._has_ids(table):
            if self.annotator_column:
                raise UsageError(
                    "With --annotator-column, an id must say which sample a row is about. Name --id-column."
                )
            return list(ids)
        cells, tested = np.array(table.text(self._id_name), object), splits == "test"
        for side in (~tested, tested) if any(cells[tested]) else (~tested,):
            rows = np.flatnonzero(side)
            ids[rows] = unique_ids(cells[rows].tolist(), _among(table, rows), self._one_answer_a_row)
        return list(ids)

    def _label_cells(self, table: Table, name: str) -> list[str]:
        if table.find(f"{name}[0]") and not table.find(name):
            raise UsageError(
                f"The column '{name}' of {table.path} holds lists of numbers. nl takes no multi-label or one-hot "
                "targets: give one class a sample."
            )
        return table.text(name)

    def _listing(
        self, table: Table, splits: NDArray[np.str_], ids: Sequence[str], declared: tuple[str, ...] = ()
    ) -> tuple[Listing, Rows]:
        """The samples with their labels, and each one's row in the table. A file may have `declared` its classes."""
        exact = self.exact_labels or bool(declared)

        def labels(name: str, rows: Rows, no_label: str | None) -> Labels:
            cells = self._label_cells(table, name)
            return Labels.read(
                [cells[row] for row in rows],
                lambda row: f"column '{name}', {table.place(rows[row])}",
                no_label=no_label,
                exact=exact,
            )

        annotators = table.text(self.annotator_column) if self.annotator_column else None
        labelled = LabelledRows(ids, splits, table.place, labels, annotators, declared)
        listing, rows = labelled.listing(
            column_names(self.label_column, table.find), self.clean_column, self.no_label
        )
        if self.time_column:
            if table.find(self.time_column) in column_names(self.label_column, table.find):
                raise UsageError(
                    f"--time-column names '{self.time_column}', which holds the labels. Name another."
                )
            times, ordered = np.zeros(len(rows)), listing.splits != "test"
            times[ordered] = times_in(table, self.time_column, rows[ordered], DECIMAL_MARKS[self.decimal])
            listing = attrs.evolve(listing, times=times)
        if self.weight_column:
            weights = table.numbers([self.weight_column], "Give each row a weight.", blanks=True)
            listing = attrs.evolve(listing, weights=weights[rows, 0])
        return self._with_groups(table, listing, rows), rows

    def _with_groups(self, table: Table, listing: Listing, rows: Rows) -> Listing:
        if self.group_column:
            return attrs.evolve(listing, groups=np.array(table.text(self.group_column), object)[rows])
        if not self.find_groups or self.labels_only or self.identifiers or self.personal:
            return listing
        spoken_for = {
            *column_names(self.input_column, table.find),
            *column_names(self.categories, table.find),
        }
        spoken_for |= {*filter(None, self._taken(table.find)), *column_names(self.ignore, table.find)}
        for name in filter(is_named_like_groups, table.names):
            groups = np.array(table.text(name), object)[rows]
            if name not in spoken_for and are_groups(groups[listing.splits != "test"].tolist()):
                note = (
                    f"Rows with one {name} form a group, which stays in one fold and on one side of the validation "
                    f"split, and the column is no feature. Name another with --group-column, or "
                    f"--set {self.section}.find_groups=false."
                )
                return attrs.evolve(listing, groups=groups, group_name=name, notes=[*listing.notes, note])
        return listing

    def _taken(self, find: Callable[[str], str | None]) -> set[str | None]:
        """The columns that have another purpose than being inputs."""
        others = (
            self.clean_column,
            self.annotator_column,
            self.group_column,
            self.weight_column,
            self._id_name,
            "label",
            "id",
            "split",
        )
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
        return [name for name in table.names if name not in taken and not ROW_INDEX.fullmatch(name)]


def _among(table: Table, rows: Rows) -> Callable[[int], str]:
    return lambda index: table.place(rows[index])
