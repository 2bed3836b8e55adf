"""What the sources of tables share: the steps from the remaining columns to the samples' inputs."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal

import attrs
import numpy as np
from attrs.validators import ge, le

from nl_plugins.data.checksums import row_checksums
from nl_plugins.data.column_learning import ColumnLearner, Found
from nl_plugins.data.columns import Blocks, of_kind
from nl_plugins.data.free_text import joined_texts
from nl_plugins.data.identifiers import is_identifier
from nl_plugins.data.images import is_image
from nl_plugins.data.label_leaks import Leaks, LeakSearch
from nl_plugins.data.labelled_table import DECIMAL_MARKS, ROW_INDEX, LabelledTable, column_names
from nl_plugins.data.labelling import Rows
from nl_plugins.data.listing import (
    Listing,
    no_inputs,
)
from nl_plugins.data.messages import listed
from nl_plugins.data.novelty import novelty_warnings
from nl_plugins.data.personal import identifies_people, is_a_person_s_id
from nl_plugins.data.row_values import RowValues
from nl_plugins.data.table_inputs import TableInputs
from nlcore import Data, InputKind, Table, Unlabelled, UsageError, option


@attrs.define
class TableSource(LabelledTable):
    typed_categories: bool = option(
        True, "Take a DataFrame's category type to mean categories, also for numbers.", formerly=False
    )
    weakest_topic: float = option(
        1e-4, "Topics of free text are dropped below this share of the strongest.", ge(0), le(1), formerly=0.0
    )
    topic_dtype: Literal["float32", "float64"] = option(
        "float64", "Of the topics' fit. With float32, a run resumes only on a like CPU.", formerly="float32"
    )
    find_leaks: bool = option(
        True,
        "Keep a date, a source or a copy of the label from explaining the labellers' mistakes.",
        formerly=False,
    )

    def _trained_input(self, find: Callable[[str], str | None]) -> list[str]:
        """The column of images or embeddings that the model trained on, if this table has it."""
        trained = (self.reading or {}).get("input")
        return [name] if trained and (name := find(trained)) else []

    def _checksummed_columns(self, table: Table) -> list[str]:
        """The same whichever inputs are chosen, and with or without the columns that `nl apply` has no flag for."""
        taken = attrs.evolve(self, clean_column=None, group_column=None, weight_column=None)._taken(
            table.find
        )
        single = [name for name, count in Counter(table.names).items() if count == 1]
        return [name for name in single if name not in taken and not ROW_INDEX.fullmatch(name)]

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
            decimal = DECIMAL_MARKS[self.decimal]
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
        kind, decimal = InputKind.of(shape).name, DECIMAL_MARKS[self.decimal]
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
