"""From a table's label columns to its samples: with one label each, several annotators' answers, or none."""

from collections.abc import Callable, Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.listing import Listing
from nl_plugins.data.messages import Place
from nlcore import Answers, Labels, UsageError

Rows = NDArray[np.int64]


@attrs.frozen(eq=False)
class LabelledRows:
    """A table's rows, of which several may be about one sample."""

    ids: Sequence[str]
    splits: NDArray[np.str_]
    place: Place
    read: Callable[[str, Rows, str | None], Labels]
    """A column's labels in some rows, by the `no_label` of `Labels.read`."""
    annotators: Sequence[object] | None = None
    """Each row's, where each answer has a row."""
    declared: tuple[str, ...] = ()

    def listing(
        self, columns: Sequence[str], clean_column: str | None, no_label: str | None
    ) -> tuple[Listing, Rows]:
        """Also each sample's first row. Test samples without a label are left out."""
        if self.annotators is not None and len(columns) > 1:
            raise UsageError("With --annotator-column, each row is one answer. Name one --label-column.")
        firsts, sample_of = self._samples()
        several, tested = self.annotators is not None or len(columns) > 1, self.splits == "test"
        no_label = "" if no_label is None and several else no_label
        scored = not clean_column and any(
            any(self.read(column, np.flatnonzero(tested), no_label or "").names) for column in columns
        )
        rows = np.flatnonzero(~tested | scored)
        parts = [self.read(column, rows, no_label) for column in columns]
        exact = parts[0].exact
        if not exact:
            Labels.require_annotators([part.names for part in parts])
        given = Labels(
            [name for part in parts for name in part.names],
            lambda index: parts[index // len(rows)].place(index % len(rows)),
            exact=exact,
        )
        classes = (
            self.declared or given.of_rows(np.tile(self.splits[rows] == "train", len(columns))).classes()
        )
        answers, notes = self._answers(columns, rows, sample_of, given.positions(classes))
        labels, splits, clean = answers.majority(len(firsts)).numpy(), self.splits[firsts], None
        kept = (splits != "test") | (labels >= 0) | bool(clean_column)
        if clean_column:
            clean, needed = np.zeros_like(labels), (splits == "test") | (labels >= 0)
            clean[needed] = self.read(clean_column, firsts[needed], None).positions(classes)
        elif tested.any() and not scored:
            notes.append(
                f"The test split has no labels in the column '{columns[0]}', so there will be no test accuracy. If "
                "another column holds the right labels, name it with --clean-column."
            )
        elif not kept.all():
            notes.append(f"{(~kept).sum():,} test samples have no label, and are left out.")
        answers = answers.of_rows(answers.rows.new_tensor(kept).bool())
        ids = [self.ids[row] for row in firsts[kept]]
        return Listing(
            ids, splits[kept], classes, labels[kept], clean, answers if several else None, notes
        ), firsts[kept]

    def _samples(self) -> tuple[Rows, Rows]:
        """Each sample's first row, and each row's sample."""
        rows = np.arange(len(self.ids))
        if self.annotators is None:
            return rows, rows
        seen: dict[str, int] = {}
        first_of = np.array([seen.setdefault(name, row) for row, name in enumerate(self.ids)])
        if len(split := np.flatnonzero(self.splits != self.splits[first_of])):
            places = f"{self.place(first_of[split[0]])} and {self.place(split[0])}"
            raise UsageError(f"The sample '{self.ids[split[0]]}' is in two splits, in {places}. Choose one.")
        firsts, sample_of = np.unique(first_of, return_inverse=True)
        return firsts, sample_of

    def _answers(
        self, columns: Sequence[str], rows: Rows, sample_of: Rows, labels: Rows
    ) -> tuple[Answers, list[str]]:
        """`labels` are those of `rows`, column after column."""
        given = np.flatnonzero(labels >= 0)
        answered, who = rows[given % len(rows)], given // len(rows)
        if self.annotators is None:
            return Answers(sample_of[answered], who, labels[given], columns), []
        spellings: dict[str, tuple[int, str]] = {}
        for index, row in enumerate(answered.tolist()):
            if not (name := "" if self.annotators[row] is None else str(self.annotators[row]).strip()):
                raise UsageError(f"The annotator in {self.place(row)} is missing. Fill it in.")
            who[index] = spellings.setdefault(name.casefold(), (len(spellings), name))[0]
        pairs = sample_of[answered] * len(spellings) + who
        last = np.sort(len(pairs) - 1 - np.unique(pairs[::-1], return_index=True)[1])
        repeats = f"{len(pairs) - len(last):,} answers give way to a later one by the same annotator."
        names = [name for _, name in spellings.values()]
        answers = Answers(sample_of[answered[last]], who[last], labels[given[last]], names)
        return answers, [repeats] if len(last) < len(pairs) else []
