"""Samples as a data source hands them over, checked once for every source."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import attrs
import numpy as np
import torch
from attrs.converters import optional
from torch import Tensor

from nlcore.api.answers import Answers
from nlcore.api.datasets import read_datasets
from nlcore.api.errors import UsageError
from nlcore.api.inputs import FEATURES, IMAGES, TEXT
from nlcore.api.inputs.kind import InputKind, Shape, as_tensor, shaped
from nlcore.api.labels import NO_LABEL

_MOST_TEXTS_STORED = 100_000  # more are streamed, as each is filled up to one length


class Stream(Protocol):
    """Inputs too large for memory, read one at a time. It must pickle, to reach worker processes."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


def _kind_of_array(inputs: Tensor, streamed: bool) -> InputKind:
    """For inputs that declare no kind."""
    sizes = " x ".join(map(str, inputs.shape))
    if 0 in inputs.shape:
        raise UsageError(f"The inputs are empty ({sizes}).")
    if inputs.ndim not in (2, 3, 4):
        raise UsageError(
            f"Inputs must be features (N x D) or images (N x H x W, N x H x W x C), not {sizes}."
        )
    if inputs.ndim > 2 and inputs.dtype != torch.uint8 and not (streamed and inputs.is_floating_point()):
        raise UsageError(
            f"Images must be uint8 from 0 to 255, not {str(inputs.dtype).removeprefix('torch.')}. "
            "Scale and convert them, or flatten them to N x D features."
        )
    return FEATURES if inputs.ndim == 2 else IMAGES


def _labels(values: Any) -> Tensor:
    labels = as_tensor(values, "labels")
    if labels.ndim != 1 or (labels.is_floating_point() and len(labels)):
        raise UsageError("Labels must be one integer a sample: its class's position in `classes`.")
    return labels.long()


@attrs.frozen(eq=False)
class Samples:
    """One split. Arrays and tensors are accepted; any other sequence of inputs is streamed."""

    inputs: Any
    """uint8 images (N, H, W) or (N, H, W, C), features (N, D), texts, or whatever `kind=` stores; with that, a
    tensor is taken as stored already.

    A stream's items have one shape, and its images may be float, which stay unscaled."""
    labels: Tensor = attrs.field(converter=_labels)
    """Positions in `Data.classes`."""
    clean: Tensor | None = attrs.field(default=None, kw_only=True, converter=optional(_labels))
    """The right labels, where `labels` is noisy and they are known. They only ever score a run."""
    ids: Sequence[str] | None = attrs.field(default=None, kw_only=True)
    """Stable names; without them, a sample goes by its row number."""
    _kind: InputKind | None = attrs.field(default=None, kw_only=True)
    captions: Stream | None = attrs.field(default=None, kw_only=True)
    """A text for each sample that a page shows, such as its row's values. Only those shown are asked for."""

    def __attrs_post_init__(self) -> None:
        inputs, kind = self.inputs, self._kind
        listed = isinstance(inputs, np.ndarray | list | tuple)
        if (
            listed
            and (kind or TEXT).name == TEXT.name
            and any(isinstance(each, str) for each in inputs[:100])
        ):
            few = len(inputs) <= _MOST_TEXTS_STORED
            object.__setattr__(self, "_kind", TEXT)
            object.__setattr__(
                self, "inputs", TEXT.stored(inputs) if few else _Selected(inputs, range(len(inputs)))
            )
        elif listed or (isinstance(inputs, Tensor) and not kind):
            if not kind:
                kind = _kind_of_array(inputs := as_tensor(inputs, "inputs"), streamed=False)
            object.__setattr__(self, "inputs", kind.stored(inputs))
        for name, column in (("labels", self.labels), ("clean labels", self.clean), ("ids", self.ids)):
            if column is not None and len(column) != len(self.inputs):
                raise UsageError(
                    f"There are {len(self.inputs)} inputs but {len(column)} {name}. Give one for each input."
                )
        if not len(self):
            raise UsageError("There are no samples.")

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def kind(self) -> InputKind:
        return self._kind or _kind_of_array(as_tensor([self.inputs[0]], "inputs"), streamed=True)

    def read(self, rows: Tensor) -> Tensor:
        """The stored inputs of these rows: uint8 (n, H, W, C) for images, and float32 (n, D) for features."""
        if isinstance(self.inputs, Tensor):
            return self.inputs.index_select(0, rows.cpu())
        return self.kind.stored([self.inputs[row] for row in rows.tolist()])

    @property
    def shape(self) -> Shape:
        """One input as a network sees it, such as (C, H, W) or (D,)."""
        return shaped(self.kind, self.kind.batched(self.read(torch.tensor([0]))).shape[1:])


def ids_of(samples: Samples) -> Sequence[str]:
    return samples.ids or [str(row) for row in range(len(samples))]


@attrs.frozen(eq=False)
class _Selected:
    stream: Stream
    rows: Sequence[int]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Any:
        return self.stream[self.rows[index]]


def select(samples: Samples, rows: Tensor) -> Samples:
    """These rows, which keep their ids."""
    inputs, ids, listed = samples.inputs, ids_of(samples), rows.tolist()
    return Samples(
        inputs[rows] if isinstance(inputs, Tensor) else _Selected(inputs, listed),
        samples.labels[rows],
        clean=None if samples.clean is None else samples.clean[rows],
        ids=[ids[row] for row in listed],
        kind=samples._kind,
        captions=None if samples.captions is None else _Selected(samples.captions, listed),
    )


def _names(values: Iterable[object]) -> tuple[str, ...]:
    return tuple(map(str, values))


@attrs.frozen(eq=False)
class Data:
    """A data set, and the facts about it that a noise model may need."""

    train: Samples
    classes: tuple[str, ...] = attrs.field(converter=_names)
    test: Samples | None = attrs.field(default=None, kw_only=True)
    validation_rows: Tensor | None = attrs.field(default=None, kw_only=True, converter=optional(_labels))
    """Rows of `train` that the data itself sets aside. Their labels are as noisy as the rest."""
    confusions: Mapping[int, int] = attrs.field(factory=dict, kw_only=True)
    """Which class is mistaken for which, for asymmetric noise."""
    superclasses: Sequence[int] | None = attrs.field(default=None, kw_only=True)
    """Each class's group."""
    folder: Path | None = attrs.field(default=None, kw_only=True)
    """Where the files are, and so where to look for files that go with them."""
    notes: Sequence[str] = attrs.field(default=(), kw_only=True)
    """What the user should know about how the data was read. They are shown, and kept with the result."""
    columns: Sequence[str] | None = attrs.field(default=None, kw_only=True)
    """The features' names, by which `nl predict` finds them in another table."""
    reading: Mapping[str, Any] | None = attrs.field(default=None, kw_only=True)
    """JSON values that say how files became inputs. They are saved with the model: see `DataSource.reading`."""
    answers: Answers | None = attrs.field(default=None, kw_only=True)
    """Several annotators' labels of `train`, whose own `labels` are their majority."""
    unlabelled_rows: Tensor | None = attrs.field(default=None, kw_only=True, converter=optional(_labels))
    """Rows of `train` that have no label. Their entries in `labels` may be any class, and are never read."""
    reviews: Mapping[int, int] = attrs.field(factory=dict, kw_only=True)
    """The rows of `train` whose label `--labels` has confirmed or changed, each with the one that it had, or -1."""
    test_reviews: Sequence[int] = attrs.field(default=(), kw_only=True)
    """Such rows of `test`."""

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
        if not len(present := self.train.labels[labelled_rows(self)].unique()):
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
        if len(present) < 2:
            raise UsageError(
                f"Every training sample has the one class '{self.classes[present[0]]}'. "
                "A classifier needs at least two classes; check that the right labels are read."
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
    missing = (labels := _labels(labels)) == NO_LABEL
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
