"""What the readers of folders and tables share: ids, splits, and the step from listed rows to `Data`."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import NDArray

from nl_plugins.data.confusions import cifar10_confusions
from nl_plugins.data.images import Images
from nl_plugins.data.messages import Place, listed
from nl_plugins.data.split_words import SPLITS
from nlcore import Answers, Data, Samples, UsageError

SKIP_BROKEN_HELP = "Leave out images that cannot be read, and record which."
IMAGE_SIZE_HELP = "The side that larger or unequal images are read at."
EXACT_LABELS_HELP = "Take each label as it is spelt: 1.0 is not 1, and a;b is a class."
GROUPS_HELP = "Samples with one value of it stay in one fold, and on one side of the validation split."
LABELS_ONLY_HELP = "Do without inputs. An audit of outside probabilities sets it."


def split_names(cells: Sequence[object], place: Place) -> NDArray[np.str_]:
    splits = [SPLITS.get(str(cell).strip().lower()) for cell in cells]
    if None in splits:
        cell = cells[row := splits.index(None)]
        what = "missing" if cell is None or not str(cell).strip() else f"'{cell}'"
        raise UsageError(f"The split in {place(row)} is {what}. Make it train, val or test.")
    return np.array(splits)


def unique_ids(cells: Sequence[object], place: Place, repeated: bool = False) -> list[str]:
    """They may be `repeated` where each answer has a row."""
    seen: dict[str, int] = {}
    for row, cell in enumerate(cells):
        if cell is None or not str(cell).strip():
            raise UsageError(f"The id in {place(row)} is missing. Give every sample one.")
        if (first := seen.setdefault(str(cell).strip(), row)) != row and not repeated:
            raise UsageError(
                f"The id '{cell}' is in both {place(first)} and {place(row)}. Give each sample its own. "
                "If each row is one annotator's answer, name their column with --annotator-column."
            )
    return [str(cell).strip() for cell in cells]


def no_inputs(count: int) -> NDArray[np.float32]:
    return np.zeros((count, 1), np.float32)


@attrs.frozen(eq=False)
class Listing:
    """Every sample of every split, in the source's own order."""

    ids: Sequence[str]
    splits: NDArray[np.str_]
    classes: Sequence[str]
    labels: NDArray[np.int64]
    """-1 for none."""
    clean: NDArray[np.int64] | None = None
    """Where it is given, it also labels the test split."""
    answers: Answers | None = None
    notes: Sequence[str] = ()
    checksums: Sequence[str] | None = None
    groups: NDArray[Any] | None = None
    group_name: str | None = None
    """The column that was taken for the groups unasked. It is no input."""
    times: NDArray[np.float64] | None = None
    weights: NDArray[np.float32] | None = None

    def with_inputs(
        self,
        inputs: NDArray[Any] | Images,
        rows: NDArray[np.int64] | None = None,
        captions: Any = None,
        **facts: Any,
    ) -> Data:
        """`inputs` are those of `rows`, or of all. `captions` gives `Samples.captions` for some rows."""
        rows = np.arange(len(self.ids)) if rows is None else rows

        def samples(chosen: NDArray[np.bool_], labels: NDArray[np.int64], clean: Any) -> Samples:
            own = rows[chosen]
            return Samples(
                _part(inputs, np.flatnonzero(chosen)),
                labels[own].clip(0),
                clean=None if clean is None else clean[own],
                ids=[self.ids[row] for row in own],
                groups=None if self.groups is None else self.groups[own],
                times=None if self.times is None else self.times[own],
                weights=None if self.weights is None or "test" in self.splits[own] else self.weights[own],
                captions=captions and captions(own),
                checksums=self.checksums and [self.checksums[row] for row in own],
            )

        splits = self.splits[rows]
        tested, held_out = splits == "test", np.flatnonzero(splits[splits != "test"] == "val")
        trained, unlabelled = rows[~tested], np.flatnonzero(self.labels[rows[~tested]] < 0)
        facts = facts | {"notes": [*self.notes, *facts.get("notes", ()), *self._absences(rows)]}
        return Data(
            samples(~tested, self.labels, self.clean),
            self.classes,
            test=samples(tested, self.labels if self.clean is None else self.clean, None)
            if tested.any()
            else None,
            validation_rows=held_out if len(held_out) else None,
            unlabelled_rows=unlabelled if len(unlabelled) else None,
            answers=self.answers
            and self.answers.of_rows(torch.tensor(np.isin(np.arange(len(self.ids)), trained))),
            confusions=cifar10_confusions(self.classes),
            **facts,
        )

    def _absences(self, rows: NDArray[np.int64]) -> Iterator[str]:
        scored = self.labels if self.clean is None else self.clean
        for split, words, labels in (("val", "validation", self.labels), ("test", "test", scored)):
            present = labels[rows[self.splits[rows] == split]]
            if len(present) and len(absent := np.setdiff1d(np.arange(len(self.classes)), present)):
                names = listed([f"'{self.classes[index]}'" for index in absent])
                yield f"The {words} split has no sample of {names}, so its accuracy says nothing about them."


def _part(inputs: NDArray[Any] | Images, rows: NDArray[np.int64]) -> NDArray[Any] | Images:
    if isinstance(inputs, Images):
        return inputs.part(rows)
    unbroken = len(rows) and rows[-1] - rows[0] == len(rows) - 1
    return inputs[rows[0] : rows[-1] + 1] if unbroken else inputs[rows]  # a slice needs no copy
