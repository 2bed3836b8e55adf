"""Columns that explain the labellers' mistakes. A model that reads one agrees with the wrong labels, and finds none.

Such a column restates the label, or says when or by whom it was given. A random forest on all other columns is the
witness: the column is at fault if it accounts for the labels that the forest disagrees with.
"""

import re
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.columns import Blocks, Readings, of_kind
from nl_plugins.data.dates import with_season, without_season
from nl_plugins.data.personal import heading_words
from nl_plugins.data.restating import Restatement
from nl_plugins.data.stretches import Excess, History, Values
from nl_plugins.data.witness import Witness
from nlcore import Table

_FEWEST_ROWS, _MOST_ROWS, _MOST_CLASSES = 100, 5000, 200  # the last two bound the forest's cost
_MOST_VALUES = 200
_UNIX_TIME = 1e8  # a number named like a time and beyond this is one
_OF_TIME = re.compile(
    r"\b(created?|creation|updated?|modified|label+ed|annotated|reviewed|submitted|received|opened|closed|logged"
    r"|timestamp|datetime|epoch|seq|sequence)\b|^(date|time|ts|day|week|batch|order)( (no|nr|number|index))?$"
)
_ZERO_TIME = re.compile(r"(?<=:\d\d)\.0+$| 00:00:00(\.0+)?$")
_OF_A_LIFE = re.compile(r"birth|\b(dob|born)\b")
_OF_A_SOURCE = re.compile(
    r"\b(annotator|label+er|rater|reviewer|coder|worker|vendor|source|batch)( (id|name|no))?$"
    r"|\b(label+ed|annotated|reviewed|coded|tagged) by$"
)


@attrs.define
class Leaks:
    """What to do about such columns."""

    left_out: list[str] = attrs.Factory(list)
    bounds: dict[str, list[list[float]]] = attrs.Factory(dict)
    """By column of time: the least and the greatest features that the model may see."""
    notes: list[str] = attrs.Factory(list)
    badly_labelled: dict[int, float] = attrs.Factory(dict)
    """By row of the table: how often the forest disagrees with the labels of its stretch or source."""


@attrs.define(eq=False)
class LeakSearch:
    """Among these rows of the table, which have these labels."""

    table: Table
    readings: Readings
    blocks: Blocks
    rows: NDArray[np.int64]
    labels: NDArray[np.int64]
    section: str
    time_column: str | None
    for_audit: bool
    keeps_all: bool
    """Whether the user has named the inputs, so that none may be left out."""
    _found: Leaks = attrs.field(init=False, factory=Leaks)

    def leaks(self) -> Leaks:
        if len(self.rows) < _FEWEST_ROWS or len(np.unique(self.labels)) > _MOST_CLASSES:
            return self._found
        some = np.sort(np.random.default_rng(0).permutation(len(self.rows))[:_MOST_ROWS])
        rows, labels = self.rows[some], self.labels[some]
        coded = {
            name: values
            for name in of_kind(self.readings, "category", "number")
            if _are_few(values := self._values(name, rows))
        }
        copies = {name: found for name in coded if (found := Restatement.find(coded[name], labels))}
        times = [name for name in self._columns_of_time() if name not in copies]
        sources = [
            name
            for name in coded
            if name not in (*copies, *times) and _OF_A_SOURCE.search(heading_words(name))
        ]
        suspects = [*copies, *sources]
        if not 0 < len(suspects + times) < len(self.readings):
            return self._found
        witness = Witness.fit(
            self.blocks.of_rows(rows).joined(self._readings_without(suspects, times)), labels
        )
        if not witness.knows_enough:
            return self._found
        for name, restatement in copies.items():
            self._check_copy(name, restatement, witness)
        for name in times:
            self._check_time(name, History.of(self._values(name, rows), witness))
        for name in sources:
            self._check_source(name, coded[name], witness)
        return self._found

    def _values(self, name: str, rows: NDArray[np.int64]) -> Values:
        """One number a row: the value, the day, or the category's place. A blank or a rare category is NaN."""
        block, reading = self.blocks.of_column[name], self.readings[name]
        if reading["kind"] == "category":
            places = np.where(np.array(reading["values"]) == "", np.nan, np.arange(block.shape[1]))
            return np.where(block[rows].any(1), places[block[rows].argmax(1)], np.nan)
        return np.asarray(block[rows, 0])

    def _columns_of_time(self) -> list[str]:
        """With the dates that follow one of them closely, as a due date does."""
        clocks = [name for name in of_kind(self.readings, "date", "number") if self._is_of_time(name)]

        def follows(name: str, clock: str) -> bool:
            both = np.stack([self._values(each, self.rows) for each in (name, clock)])
            both = both[:, ~np.isnan(both).any(0)]
            return bool(both.size and np.ptp(both, axis=1).all() and np.corrcoef(both).min() > 0.9)

        others = (name for name in of_kind(self.readings, "date") if name not in clocks)
        return clocks + [name for name in others if any(follows(name, clock) for clock in clocks)]

    def _is_of_time(self, name: str) -> bool:
        """A date may also be a fact about the sample, and a file may be sorted by any number."""
        heading = heading_words(name)
        is_date, is_named = self.readings[name]["kind"] == "date", bool(_OF_TIME.search(heading))
        if name == self.time_column or not (is_date or is_named) or _OF_A_LIFE.search(heading):
            return name == self.time_column
        values = self._values(name, self.rows)
        steps = np.diff(values)
        is_sorted = min((steps < 0).sum(), (steps > 0).sum()) <= (steps != 0).sum() // 10
        return bool(is_sorted or (is_named and (is_date or np.nanmedian(values) > _UNIX_TIME)))

    def _readings_without(self, suspects: list[str], times: list[str]) -> dict[str, Mapping[str, Any]]:
        return {
            name: {**reading, "bounds": self._bounds(name, 0, 0)} if name in times else reading
            for name, reading in self.readings.items()
            if name not in suspects
        }

    def _check_copy(self, name: str, restatement: Restatement, witness: Witness) -> None:
        if not restatement.sides_with_mistakes(witness):
            return
        reason = (
            f"The column '{name}' restates {restatement.share:.0%} of the labels, also where the other columns clearly "
            "say otherwise, so it would hide the wrong ones."
        )
        # A finer column, or a sign of one class, may be what the labels follow from.
        is_the_label = restatement.of_class is None and restatement.values <= len(np.unique(witness.labels))
        self._leave_out(name, reason, of_a_model=is_the_label)

    def _check_source(self, name: str, sources: Values, witness: Witness) -> None:
        of_all, faults = self._values(name, self.rows), []
        for source in np.unique(sources[~np.isnan(sources)]):
            if (excess := Excess.of(witness.disagrees, sources == source)).stands_out:
                self._mark(of_all == source, excess)
                faults.append(f"Where '{name}' is {self._cell(name, source)}, {_compared(excess)}")
        if faults:
            self._leave_out(name, f"{' '.join(faults)} Those rows may be badly labelled.", of_a_model=False)

    def _check_time(self, name: str, history: History) -> None:
        of_all, is_date = self._values(name, self.rows), self.readings[name]["kind"] == "date"
        if is_date and history.recurs_yearly:
            self._found.bounds[name] = with_season(self._bounds(name, 0, 0))
            return
        for stretch in history.faults:
            self._mark(stretch.holds(of_all), stretch.excess)
            self._found.notes.append(
                f"From {self._cell(name, stretch.first)} to {self._cell(name, stretch.last)} in '{name}', "
                f"{_compared(stretch.excess)} That stretch seems badly labelled, so the model is kept from seeing it."
            )
        if (change := history.change) is not None:
            bounds = self._bounds(name, float(max(of_all[of_all < change], default=change)), change)
            self._found.notes.append(
                f"The labels change at {self._cell(name, change)} in '{name}', and the change lasts to the latest "
                "rows. It is taken for a new rule, which the model follows. To judge all rows by one rule, "
                f"--set {self.section}.ignore=NAME."
            )
        elif history.faults:
            bounds = self._bounds(name, 0, 0)
        else:
            return
        self._found.bounds[name] = without_season(bounds) if is_date else bounds

    def _mark(self, chosen: NDArray[np.bool_], excess: Excess) -> None:
        self._found.badly_labelled |= dict.fromkeys(self.rows[chosen].tolist(), excess.inside)

    def _bounds(self, name: str, earliest: float, latest: float) -> list[list[float]]:
        least, greatest = self.readings[name].get("bounds", ([], []))
        return [[earliest, *least[1:]], [latest, *greatest[1:]]]

    def _cell(self, name: str, value: float) -> str:
        row = self.rows[(self._values(name, self.rows) == value).argmax()]
        return f"'{_ZERO_TIME.sub('', self.table.cell(name, int(row)).strip())}'"

    def _leave_out(self, name: str, reason: str, of_a_model: bool) -> None:
        """Of an audit in any case. A model may need the column."""
        if self.keeps_all:
            outcome = "The column is kept, as --input-column names it."
        elif self.for_audit or of_a_model:
            outcome = "The column is left out; to keep it, name all inputs with --input-column."
            self._found.left_out.append(name)
        else:
            outcome = (
                "`nl audit` leaves the column out. The model keeps it, in case it is a cause of the class; "
                f"if not, --set {self.section}.ignore=NAME."
            )
        self._found.notes.append(f"{reason} {outcome}")


def _are_few(values: Values) -> bool:
    return 1 < len(np.unique(values[~np.isnan(values)])) <= min(_MOST_VALUES, len(values) // 10)


def _compared(excess: Excess) -> str:
    return (
        f"the other columns disagree with {excess.inside:.0%} of the labels ({excess.outside:.0%} elsewhere)."
    )
