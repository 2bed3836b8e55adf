"""A data set as a source hands it over, checked once for every source."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import torch
from attrs.converters import optional
from torch import Tensor

from nlcore.api.answers import Answers
from nlcore.api.datasets import read_datasets
from nlcore.api.errors import UsageError
from nlcore.api.labels import NO_LABEL
from nlcore.api.samples import Samples, as_labels, ids_of


def _names(values: Iterable[object]) -> tuple[str, ...]:
    return tuple(map(str, values))


@attrs.frozen(eq=False)
class Data:
    """A data set, and the facts about it that a noise model may need."""

    train: Samples
    classes: tuple[str, ...] = attrs.field(converter=_names)
    test: Samples | None = attrs.field(default=None, kw_only=True)
    validation_rows: Tensor | None = attrs.field(default=None, kw_only=True, converter=optional(as_labels))
    """Rows of `train` that the data itself sets aside. Their labels are as noisy as the rest."""
    confusions: Mapping[int, int] = attrs.field(factory=dict, kw_only=True)
    """Which class is mistaken for which, for asymmetric noise."""
    superclasses: Sequence[int] | None = attrs.field(default=None, kw_only=True)
    """Each class's group."""
    folder: Path | None = attrs.field(default=None, kw_only=True)
    """Where the files are, and so where to look for files that go with them."""
    notes: Sequence[str] = attrs.field(default=(), kw_only=True)
    """What the user should know about how the data was read. They are shown, and kept with the result."""
    badly_labelled: Mapping[str, float] = attrs.field(factory=dict, kw_only=True)
    """By id: the samples of `train` from a time or a source with many doubtful labels, and the share of those."""
    columns: Sequence[str] | None = attrs.field(default=None, kw_only=True)
    """The features' names, by which `nl predict` finds them in another table."""
    reading: Mapping[str, Any] | None = attrs.field(default=None, kw_only=True)
    """JSON values that say how files became inputs. They are saved with the model: see `DataSource.reading`."""
    ids_are_row_numbers: bool = attrs.field(default=False, kw_only=True)
    """Such ids shift when a row is added, so a decision follows its sample's checksum."""
    answers: Answers | None = attrs.field(default=None, kw_only=True)
    """Several annotators' labels of `train`, whose own `labels` are their majority."""
    unlabelled_rows: Tensor | None = attrs.field(default=None, kw_only=True, converter=optional(as_labels))
    """Rows of `train` that have no label. Their entries in `labels` may be any class, and are never read."""
    reviews: Mapping[int, int] = attrs.field(factory=dict, kw_only=True)
    """The rows of `train` whose label `--labels` has confirmed or changed, each with the one that it had, or -1."""
    test_reviews: Sequence[int] = attrs.field(default=(), kw_only=True)
    """Such rows of `test`."""
    former_test_labels: Mapping[int, int] = attrs.field(factory=dict, kw_only=True)
    """The label that each of those had."""

    @staticmethod
    def from_datasets(train: Any, test: Any = None, *, classes: Sequence[object] | None = None) -> "Data":
        """From torch `Dataset`s of (input, label). `classes` names integer labels; by default `train.classes` does."""
        trained, tested, names = read_datasets(train, test, classes)
        return Data(Samples(*trained), names, test=Samples(*tested) if tested else None)

    @staticmethod
    def from_answers(samples: Samples, answers: Answers, classes: Sequence[object], **facts: Any) -> "Data":
        """The samples' own labels give way to the majority, and those without an answer are unlabelled.

        With no more than one annotator, the answers are plain labels. `facts` are the other fields.
        """
        labels, unlabelled = filled(answers.majority(len(samples)))
        several = answers if len(answers.names) > 1 else None
        train = attrs.evolve(samples, labels=labels)
        return Data(train, classes, answers=several, unlabelled_rows=unlabelled, **facts)

    def __attrs_post_init__(self) -> None:
        if not len(labelled_rows(self)):
            raise UsageError(
                "No training sample has a label. Check the label column, or label some of each class."
            )
        if repeated := [name for name, count in Counter(self.classes).items() if count > 1]:
            raise UsageError(f"The class name '{repeated[0]}' is given twice. Name each class once.")
        for samples in filter(None, (self.train, self.test)):
            for labels in (samples.labels, samples.clean):
                if labels is not None and (outside := (labels < 0) | (labels >= len(self.classes))).any():
                    row = int(outside.nonzero()[0])
                    raise UsageError(
                        f"Row {row} has the label {int(labels[row])}, but the {len(self.classes)} classes "
                        f"are numbered from 0 to {len(self.classes) - 1}. Correct or remove it."
                    )
        if answers := self.answers:
            sizes = len(self.train), len(answers.names), len(self.classes)
            for values, size in zip((answers.rows, answers.annotators, answers.labels), sizes, strict=True):
                if ((values < 0) | (values >= size)).any():
                    raise UsageError("An answer names a row, an annotator or a class that does not exist.")
        if self.test and self.test.shape != self.train.shape:
            raise UsageError(
                f"Training inputs have the shape {self.train.shape} but test inputs {self.test.shape}. "
                "Prepare both in the same way."
            )


def ids_of_test(data: Data) -> Sequence[str]:
    """Where they could be taken for training samples' ids, they start with `test/`."""
    ids = ids_of(data.test) if data.test else ()
    return ids if set(ids).isdisjoint(ids_of(data.train)) else [f"test/{name}" for name in ids]


def labelled_rows(data: Data) -> Tensor:
    labelled = torch.ones(len(data.train), dtype=torch.bool)
    if data.unlabelled_rows is not None:
        labelled[data.unlabelled_rows] = False
    return labelled.nonzero().squeeze(1)


def given_labels(data: Data) -> Tensor:
    """The training labels, with -1 for none."""
    rows = labelled_rows(data)
    return torch.full_like(data.train.labels, NO_LABEL).index_put_((rows,), data.train.labels[rows])


def filled(labels: Any) -> tuple[Tensor, Tensor | None]:
    """From labels with -1 for none: labels as `Samples` takes them, and `Data.unlabelled_rows`."""
    missing = (labels := as_labels(labels)) == NO_LABEL
    return labels.clamp_min(0), missing.nonzero().squeeze(1) if missing.any() else None


def before_review(data: Data, labels: Tensor) -> tuple[Tensor, Tensor | None]:
    """These training labels as they were, and the class that a review gave each sample that had one, or else -1.

    Where the reviews have nothing to teach, they are just labels.
    """
    # A list of changes alone was picked by its outcome, and says nothing of how often labels are wrong.
    if data.answers or not any(labels[row] == former for row, former in data.reviews.items()):
        return labels, None
    rows, former = torch.tensor([*data.reviews.items()]).T
    rows, former = rows[former != NO_LABEL], former[former != NO_LABEL]
    # A class that only reviewers name needs its samples.
    kept = torch.isin(labels[rows], labels.index_put((rows,), former)[labelled_rows(data)])
    rows, former = rows[kept], former[kept]
    return labels.index_put((rows,), former), torch.full_like(labels, NO_LABEL).index_put_(
        (rows,), labels[rows]
    )
