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

from nl_plugins.data.columns import Blocks, Readings
from nl_plugins.data.dates import without_season
from nl_plugins.data.personal import heading_words
from nl_plugins.data.stretches import Excess, Mask, Values, worst_stretch
from nlcore import Table

_FEWEST_ROWS, _MOST_ROWS, _MOST_CLASSES = 100, 5000, 200  # the last two bound the forest's cost
_MOST_VALUES, _MOST_STRETCHES = 200, 3
_NEARLY_ALL = 0.8  # of the labels that the commonest class leaves unexplained
_LEAST_SKILL = 0.3  # the same share, for the forest's confident half
_FEWEST_MISTAKES = 5
_OF_TIME = re.compile(
    r"\b(created?|creation|updated?|modified|label+ed|annotated|reviewed|submitted|received|opened|closed|logged"
    r"|timestamp|datetime|epoch|seq|sequence)\b|^(date|time|ts|day|week|batch|order)( (no|nr|number|index))?$"
)
_OF_A_LIFE = re.compile(r"birth|\b(dob|born)\b")
_OF_A_SOURCE = re.compile(
    r"\b(annotator|label+er|rater|reviewer|coder|worker|vendor|source|batch|team|agent)( (id|name|no))?$"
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
        codes = {name: each for name in self.readings if (each := self._codes(name, rows)) is not None}
        copies = [name for name in codes if _skill(_looked_up(codes[name], labels), labels) >= _NEARLY_ALL]
        times = [name for name in self.readings if name not in copies and self._is_of_time(name)]
        sources = [
            name for name in codes if name not in copies + times and _OF_A_SOURCE.search(heading_words(name))
        ]
        if not (witness := self._witness(copies + sources, times, rows, labels)):
            return self._found
        guesses, confident = witness
        for name in copies:
            self._check_copy(name, codes[name], labels, confident & (guesses != labels))
        for name in times:
            self._check_time(name, rows, guesses != labels)
        for name in sources:
            self._check_source(name, rows, guesses != labels)
        return self._found

    def _values(self, name: str, rows: NDArray[np.int64]) -> Values:
        """One number a row: the value, the day, or the category's place, with -1 for a rare one."""
        block = self.blocks.of_column[name][rows]
        if self.readings[name]["kind"] == "category":
            return np.where(block.any(1), block.argmax(1), -1.0)
        return np.asarray(block[:, 0])

    def _codes(self, name: str, rows: NDArray[np.int64]) -> NDArray[np.intp] | None:
        """Its values, numbered, if it has few."""
        if self.readings[name]["kind"] not in ("category", "number"):
            return None
        distinct, codes = np.unique(self._values(name, rows), return_inverse=True)
        return codes if 1 < len(distinct) <= min(_MOST_VALUES, len(rows) // 10) else None

    def _is_of_time(self, name: str) -> bool:
        """A date may also be a fact about the sample, and a file may be sorted by any number."""
        kind, heading = self.readings[name]["kind"], heading_words(name)
        is_named = bool(_OF_TIME.search(heading))
        if kind not in ("date", "number") or not (kind == "date" or is_named or name == self.time_column):
            return False
        steps = np.diff(self._values(name, self.rows))
        is_sorted = min((steps < 0).sum(), (steps > 0).sum()) <= (steps != 0).sum() // 10
        if kind == "date":
            return name == self.time_column or ((is_named or is_sorted) and not _OF_A_LIFE.search(heading))
        return name == self.time_column or bool(is_sorted) or "timestamp" in heading

    def _witness(
        self, suspects: list[str], times: list[str], rows: NDArray[np.int64], labels: NDArray[np.int64]
    ) -> tuple[NDArray[np.int64], Mask] | None:
        """The forest's out-of-bag guesses, and the more confident half of each class's. None if it knows too little."""
        if not (suspects or times) or len(self.readings) == len(suspects + times):
            return None
        from sklearn.ensemble import RandomForestClassifier  # slow to import

        readings: dict[str, Mapping[str, Any]] = {
            name: {**reading, "bounds": self._bounds(name, 0, 0)} if name in times else reading
            for name, reading in self.readings.items()
            if name not in suspects
        }
        forest = RandomForestClassifier(60, min_samples_leaf=3, oob_score=True, random_state=0)
        votes = forest.fit(self.blocks.of_rows(rows).joined(readings), labels).oob_decision_function_
        guesses, shares = forest.classes_[votes.argmax(1)], votes.max(1)
        medians = {guess: np.median(shares[guesses == guess]) for guess in np.unique(guesses)}
        confident = shares >= np.array([medians[guess] for guess in guesses])
        return (guesses, confident) if _skill(guesses[confident], labels[confident]) >= _LEAST_SKILL else None

    def _check_copy(
        self, name: str, codes: NDArray[np.intp], labels: NDArray[np.int64], doubted: Mask
    ) -> None:
        restated = _looked_up(codes, labels) == labels
        if doubted.sum() < _FEWEST_MISTAKES or restated[doubted].mean() < _NEARLY_ALL:
            return
        said = (
            f"The column '{name}' restates {restated.mean():.0%} of the labels, also where the other columns clearly "
            "say otherwise, so it would hide the wrong ones."
        )
        # With more values than there are classes, it may be what the labels follow from, and a model needs it.
        if self.for_audit or codes.max() < len(np.unique(labels)):
            self._leave_out(name, said)
        else:
            self._found.notes.append(
                f"{said} `nl audit` leaves it out. If it is only known after the label, leave it out here too: "
                f"--set {self.section}.ignore=NAME."
            )

    def _check_source(self, name: str, rows: NDArray[np.int64], disagrees: Mask) -> None:
        sources, of_all, faults = self._values(name, rows), self._values(name, self.rows), []
        for source in np.unique(sources):
            if (excess := Excess.of(disagrees, sources == source)).stands_out:
                self._found.badly_labelled |= dict.fromkeys(
                    self.rows[of_all == source].tolist(), excess.inside
                )
                faults.append(f"Where '{name}' is {self._cell(name, source)}, {_compared(excess)}")
        if faults:
            self._leave_out(name, f"{' '.join(faults)} Those rows seem badly labelled.")

    def _check_time(self, name: str, rows: NDArray[np.int64], disagrees: Mask) -> None:
        times, of_all = self._values(name, rows), self._values(name, self.rows)
        rest, changes, faults = ~np.isnan(times), list[float](), 0
        while len(changes) + faults < _MOST_STRETCHES and (
            stretch := worst_stretch(times[rest], disagrees[rest])
        ):
            before, after, excess = (
                times[rest & (times < stretch.first)],
                times[rest & (times > stretch.last)],
                stretch.excess,
            )
            rest &= ~stretch.holds(times)
            if excess.would_show_in(len(before)) and excess.would_show_in(len(after)):
                faults += 1
                self._found.badly_labelled |= dict.fromkeys(
                    self.rows[stretch.holds(of_all)].tolist(), excess.inside
                )
                self._found.notes.append(
                    f"From {self._cell(name, stretch.first)} to {self._cell(name, stretch.last)} in '{name}', "
                    f"{_compared(excess)} That stretch seems badly labelled, so the model is kept from seeing it."
                )
            else:
                changes.append(float(after.min()) if len(after) > len(before) else stretch.first)
        if changes:
            change = max(changes)
            self._found.bounds[name] = self._bounds(name, float(of_all[of_all < change].max()), change)
            self._found.notes.append(
                f"The labels change at {self._cell(name, change)} in '{name}', and the change lasts to the latest "
                "rows. It is taken for a new rule, which the model follows. To judge all rows by one rule, "
                f"--set {self.section}.ignore=NAME."
            )
        elif faults:
            self._found.bounds[name] = self._bounds(name, 0, 0)
        if (changes or faults) and self.readings[name]["kind"] == "date":
            self._found.bounds[name] = without_season(self._found.bounds[name])

    def _bounds(self, name: str, earliest: float, latest: float) -> list[list[float]]:
        least, greatest = self.readings[name].get("bounds", ([], []))
        return [[earliest, *least[1:]], [latest, *greatest[1:]]]

    def _cell(self, name: str, value: float) -> str:
        row = self.rows[(self._values(name, self.rows) == value).argmax()]
        return f"'{self.table.cell(name, int(row)).strip()}'"

    def _leave_out(self, name: str, reason: str) -> None:
        if self.keeps_all:
            self._found.notes.append(f"{reason} The column is kept, as --input-column names it.")
            return
        self._found.left_out.append(name)
        self._found.notes.append(
            f"{reason} The column is left out; to keep it, name all inputs with --input-column."
        )


def _compared(excess: Excess) -> str:
    return (
        f"the other columns disagree with {excess.inside:.0%} of the labels ({excess.outside:.0%} elsewhere)."
    )


def _looked_up(codes: NDArray[np.intp], labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each row, the commonest label of the rows with its code."""
    counts = np.zeros((codes.max() + 1, labels.max() + 1), np.int64)
    np.add.at(counts, (codes, labels), 1)
    return np.asarray(counts.argmax(1)[codes])


def _skill(guesses: NDArray[np.int64], labels: NDArray[np.int64]) -> float:
    """1 if all are right, and 0 if they do no better than the commonest class."""
    misses_of_commonest = len(labels) - np.bincount(labels).max()
    return float(1 - (guesses != labels).sum() / misses_of_commonest) if misses_of_commonest else 0
