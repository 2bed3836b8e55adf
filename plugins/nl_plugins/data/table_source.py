"""What the sources of tables share: the options that name columns, and the steps from a `Table` to samples."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import attrs
import numpy as np
from attrs.validators import ge, le
from numpy.typing import NDArray

from nl_plugins.data.checksums import row_checksums
from nl_plugins.data.column_learning import ColumnLearner, Found
from nl_plugins.data.columns import Blocks, of_kind
from nl_plugins.data.free_text import joined_texts
from nl_plugins.data.identifiers import are_groups, is_identifier, is_named_like_groups
from nl_plugins.data.image_source import ImageSource
from nl_plugins.data.images import is_image
from nl_plugins.data.label_leaks import Leaks, LeakSearch
from nl_plugins.data.labelling import LabelledRows, Rows
from nl_plugins.data.listing import (
    EXACT_LABELS_HELP,
    GROUPS_HELP,
    LABELS_ONLY_HELP,
    Listing,
    no_inputs,
    unique_ids,
)
from nl_plugins.data.messages import listed
from nl_plugins.data.novelty import novelty_warnings
from nl_plugins.data.personal import identifies_people, is_a_person_s_id
from nl_plugins.data.row_values import RowValues
from nl_plugins.data.table_inputs import TableInputs
from nl_plugins.data.times import times_in
from nlcore import Data, InputKind, Labels, Table, Unlabelled, UsageError, option, suggestion

_DECIMAL_MARKS = {"auto": None, "point": ".", "comma": ","}
_ROW_INDEX = re.compile(r"(Unnamed: \d+|__index_level_\d+__)?")
"""The names, or no name, under which pandas and R write it."""


def column_names(given: str | Sequence[str] | None, find: Callable[[str], str | None]) -> list[str]:
    """Commas divide names, unless a column's own name has them."""
    texts = [given] if isinstance(given, str) else given or ()
    names = (name for text in texts for name in ([text] if find(text) else text.split(",")))
    return [*dict.fromkeys(find(name) or name.strip() for name in names if name.strip())]


@attrs.define
class TableSource(ImageSource):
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
    typed_categories: bool = option(
        True, "Take a DataFrame's category type to mean categories, also for numbers.", formerly=False
    )
    decimal: Literal["auto", "point", "comma"] = option("auto", "The decimal mark of numbers that are text.")
    weakest_topic: float = option(
        1e-4, "Topics of free text are dropped below this share of the strongest.", ge(0), le(1), formerly=0.0
    )
    topic_dtype: Literal["float32", "float64"] = option(
        "float64", "Of the topics' fit. With float32, a run resumes only on a like CPU.", formerly="float32"
    )
    identifiers: bool = option(False, "Take counters and columns of ids as features too.", formerly=True)
    personal: bool = option(False, "Take columns that identify people as features too.", formerly=True)
    find_leaks: bool = option(
        True,
        "Keep a date, a source or a copy of the label from explaining the labellers' mistakes.",
        formerly=False,
    )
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

    def _trained_input(self, find: Callable[[str], str | None]) -> list[str]:
        """The column of images or embeddings that the model trained on, if this table has it."""
        trained = (self.reading or {}).get("input")
        return [name] if trained and (name := find(trained)) else []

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
            times[ordered] = times_in(table, self.time_column, rows[ordered], _DECIMAL_MARKS[self.decimal])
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
        return [name for name in table.names if name not in taken and not _ROW_INDEX.fullmatch(name)]

    def _checksummed_columns(self, table: Table) -> list[str]:
        """The same whichever inputs are chosen, and with or without the columns that `nl apply` has no flag for."""
        taken = attrs.evolve(self, clean_column=None, group_column=None, weight_column=None)._taken(
            table.find
        )
        single = [name for name, count in Counter(table.names).items() if count == 1]
        return [name for name in single if name not in taken and not _ROW_INDEX.fullmatch(name)]

    def _input_columns(self, table: Table) -> list[str]:
        named = self._named(table, "input_column")
        if labels := {*named} & {
            *column_names(self.label_column, table.find),
            table.find(self.clean_column or ""),
        }:
            raise UsageError(f"--input-column names '{labels.pop()}', which holds the labels. Leave it out.")
        if self.group_column and table.find(self.group_column) in named:
            raise UsageError(
                f"--input-column names '{self.group_column}', which holds the groups. Leave it out."
            )
        if not (names := named or self._other_columns(table)):
            raise UsageError(
                f"{table.path} has no inputs, only {listed(table.names)}. Add a column of text or of image paths, "
                "or columns of numbers."
            )
        return names

    def _without_identifiers(self, table: Table, rows: Rows) -> tuple[list[str], list[str]]:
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

    def _without_personal(self, table: Table, names: list[str]) -> tuple[list[str], list[str]]:
        """These columns less those that identify people and were not asked for, and notes."""

        def is_personal(name: str) -> bool:
            return identifies_people(table, name) or (is_a_person_s_id(name) and not self.identifiers)

        asked_for = names if self.personal or self.input_column else self._named(table, "categories")
        left_out = [name for name in names if name not in asked_for and is_personal(name)]
        note = (
            f"Left out, as they identify people and the model would hold their values: {listed(left_out, 8)}. "
            f"To learn from them, --set {self.section}.personal=true, or name all inputs with --input-column."
        )
        return [name for name in names if name not in left_out], [note] if left_out else []

    def _with_columns(self, table: Table, listing: Listing, rows: Rows, **facts: Any) -> Data:
        """`rows` are the table's, one for each of the listing's samples."""
        if listing.checksums is None:
            listing = attrs.evolve(
                listing, checksums=row_checksums(table, self._checksummed_columns(table), rows)
            )
        has_only_answers = listing.answers and self.purpose == "audit" and not self._other_columns(table)
        if self.labels_only or has_only_answers:
            return listing.with_inputs(no_inputs(len(rows)), reading=self._remembered(), **facts)
        shown, notes = self._without_identifiers(table, rows)
        names, about_people = self._without_personal(
            table, [name for name in shown if name != listing.group_name]
        )
        trained = listing.splits == "train"
        typed = {name for name in names if self.typed_categories and table.is_categorical(name)}
        learner = ColumnLearner(
            table,
            rows[trained],
            listing.labels[trained],
            self.section,
            self._named(table, "categories"),
            typed,
        )
        found = learner.kinds(names, named=bool(self.input_column))
        inputs, leaks = self._learned_inputs(learner, found), Leaks()
        if self.find_leaks:
            inputs = inputs.with_bounded_dates(rows[trained])
            leaks = self._leaks(table, listing, rows, inputs)
            inputs = inputs.without(leaks)
        used = {name: each for name, each in found.items() if name not in leaks.left_out}
        used |= {name: {"kind": "text"} for name in inputs.texts}
        said = [*learner.notes(used, inputs.blocks.of_column), *about_people, *leaks.notes]
        if of_kind(inputs.feature_readings, "text"):
            said.append(
                "Text counts by its words here, as the pretrained encoder is ruled out or cannot be downloaded. "
                "That understands more."
            )
        if not (inputs.readings or inputs.texts):
            raise UsageError(
                f"{table.path} has no column to learn from. {' '.join(said)} Add numbers, categories or text."
            )
        values = inputs.of(table)

        def captions(some: Rows) -> Any:
            """A stored text may be cut short, and these are not."""
            return (
                RowValues(table, names, rows[some])
                if inputs.feature_readings
                else values[rows[some]].tolist()
            )

        return listing.with_inputs(
            values if len(rows) == len(table) else values[rows],
            captions=captions,
            notes=notes + said,
            badly_labelled={
                name: leaks.badly_labelled[row]
                for name, row in zip(listing.ids, rows.tolist(), strict=True)
                if row in leaks.badly_labelled
            },
            columns=[*inputs.texts, *inputs.feature_readings],
            reading=self._remembered() | inputs.remembered(),
            **facts,
        )

    def _learned_inputs(self, learner: ColumnLearner, found: Found) -> TableInputs:
        if not (texts := learner.only_texts(found)):
            texts = of_kind(found, "text") if of_kind(found, "text") and self.encodes_text() else []
            decimal = _DECIMAL_MARKS[self.decimal]
            return TableInputs(texts, *learner.learned(found, decimal, self.weakest_topic, self.topic_dtype))
        if all(is_image(cell.strip()) for cell in learner.table.text(texts[0], 20)):
            raise UsageError(
                f"The column '{texts[0]}' of {learner.table.path} holds paths of images. Save the table as CSV, or "
                "put the images' bytes in it."
            )
        return TableInputs(texts)

    def _leaks(self, table: Table, listing: Listing, rows: Rows, inputs: TableInputs) -> Leaks:
        if self.purpose == "noise":
            return Leaks()
        labelled = (listing.splits != "test") & (listing.labels >= 0)
        return LeakSearch(
            table,
            inputs.readings,
            inputs.blocks,
            rows[labelled],
            listing.labels[labelled],
            self.section,
            time_column=table.find(self.time_column) if self.time_column else None,
            for_audit=self.purpose == "audit",
            keeps_all=bool(self.input_column),
        ).leaks()

    def _new_rows(
        self, table: Table, ids: Sequence[str], shape: tuple[int, ...], columns: Sequence[str] | None
    ) -> Unlabelled:
        """Every row's inputs, as a model that trained on these columns takes them."""
        kind, decimal = InputKind.of(shape).name, _DECIMAL_MARKS[self.decimal]
        if kind == "images":
            raise UsageError(
                f"The model takes images, but no column of {table.path} holds them or their paths. Add one."
            )
        readings, texts = (self.reading or {}).get("columns"), (self.reading or {}).get("texts", ())
        if kind == "text" and not readings:
            names = self._named(table, "input_column") or columns or self._one_text(table)
            return Unlabelled(joined_texts(table, names), ids)
        if not readings:
            numbers, _ = table.numbers_and_formats(columns or self._input_columns(table), decimal=decimal)
            return Unlabelled(numbers, ids)
        blocks = Blocks.read(table, readings, "", decimal)
        return Unlabelled(
            TableInputs(texts, readings, blocks).of(table),
            ids,
            warnings=[*novelty_warnings(table, readings, blocks)],
        )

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


def _among(table: Table, rows: Rows) -> Callable[[int], str]:
    return lambda index: table.place(rows[index])
