"""Corrupts the labels, holds out validation data, and keeps the truth apart from what training sees."""

import zlib

import attrs
import torch
from torch import Tensor

from nlcore.api import (
    NO_LABEL,
    Answers,
    Data,
    NoiseModel,
    RowsOfT,
    Samples,
    Transition,
    UsageError,
    given_labels,
    labelled_rows,
)
from nlcore.engine.hardware import seed_of

_FEWEST_GROUPS = 10


@attrs.frozen(eq=False)
class Truth:
    """For scoring, and for declared oracles."""

    clean: Tensor
    transition: Tensor | RowsOfT
    num_classes: int
    rate: float
    nominal_rate: float | None
    right_labels: Tensor
    """`clean`, with -1 for a sample of no class."""

    def clean_rows(self, rows: Tensor) -> Tensor:
        """(n, K): the row of T, or of T(x), that each of these samples' labels was drawn from."""
        if isinstance(self.transition, Tensor):
            return self.transition[self.clean[rows]]
        return self.transition(rows, self.clean[rows])

    def of(self, rows: Tensor) -> Tensor:
        if isinstance(self.transition, Tensor):
            return self.transition
        return torch.stack(
            [self.transition(rows, torch.full_like(rows, k)) for k in range(self.num_classes)], 1
        )


@attrs.frozen(eq=False)
class Splits:
    """They depend on the data, the noise and the seed alone, so all methods of a seed share them."""

    data: Data
    labels: Tensor
    train_rows: Tensor
    validation_rows: Tensor
    truth: Truth | None
    answers: Answers | None = None

    @property
    def unlabelled_rows(self) -> Tensor:
        return self.train_rows[:0] if self.data.unlabelled_rows is None else self.data.unlabelled_rows

    @property
    def labelled_rows(self) -> Tensor:
        """Those for training and validation, in the data's order."""
        return torch.cat([self.train_rows, self.validation_rows]).sort().values

    def with_labels(self, labels: Tensor) -> "Splits":
        """The truth is then about these."""
        truth = self.truth and _truth(
            self.data, self.truth.clean, labels, foreign=self.truth.right_labels < 0
        )
        return attrs.evolve(self, labels=labels, truth=truth)

    def fingerprint(self) -> int:
        """Of the training inputs and their labels. Of a stream, 64 inputs stand for all."""
        answers = (self.answers.rows, self.answers.annotators, self.answers.labels) if self.answers else ()
        tensors = (self.labels, self.validation_rows, some_inputs(self.data.train), self.unlabelled_rows)
        return checksum_of(
            (self.data.classes, self.data.train.ids),
            *tensors,
            *answers,
            self.data.train.groups,
            self.data.train.weights,
        )

    def reviews_checksum(self) -> int:
        """Training reads the reviews too, and one that confirms a label leaves the fingerprint as it was."""
        return checksum_of(None, torch.tensor(sorted(self.data.reviews.items())))

    def scoring_checksum(self) -> int:
        """Of what only the scores and the oracles read: the clean labels and the test split."""
        test = self.data.test
        tensors = (test.labels, test.clean, some_inputs(test)) if test else ()
        return checksum_of(sorted(map(int, self.data.test_reviews)), self.data.train.clean, *tensors)


def checksum_of(names: object, *tensors: Tensor | None) -> int:
    """Runs store it, so it must not change."""
    checksum = zlib.crc32(repr(names).encode())
    for tensor in tensors:
        if tensor is not None and len(tensor):
            # Features count as float32, however they are stored.
            parts = map(Tensor.float, tensor.split(4096)) if tensor.dtype == torch.float16 else [tensor]
            for part in parts:
                checksum = zlib.crc32(part.contiguous().numpy().data, checksum)
    return checksum


def some_inputs(samples: Samples) -> Tensor:
    if isinstance(samples.inputs, Tensor):
        return samples.inputs
    with torch.random.fork_rng(devices=[]):  # a stream may augment at random
        torch.default_generator.manual_seed(0)
        return samples.read(spread(len(samples), 64))


def spread(count: int, most: int) -> Tensor:
    """At most `most` positions, evenly spaced over `count`."""
    size = min(count, most)
    return torch.arange(size) * count // size


def _truth(
    data: Data,
    clean: Tensor,
    labels: Tensor,
    transition: Tensor | RowsOfT | None = None,
    rate: float | None = None,
    foreign: Tensor | None = None,
) -> Truth:
    rows, classes = labelled_rows(data), len(data.classes)
    if transition is None:
        transition = Transition.counted(clean[rows], labels[rows], classes).matrix
    right = clean if foreign is None else clean.masked_fill(foreign, NO_LABEL)
    return Truth(clean, transition, classes, float((right != labels)[rows].double().mean()), rate, right)


def corrupted(data: Data, noise_model: NoiseModel | None, seed: int) -> Splits:
    """With the labels that the job sees, and as yet with no validation samples."""
    labels, clean, answers, rows = data.train.labels, data.train.clean, data.answers, labelled_rows(data)
    truth = None if clean is None else _truth(data, clean, labels)
    if noise_model:
        if answers or (truth and truth.rate):
            raise UsageError(
                "This data has noisy labels beside its clean ones, or several annotators', and --noise would add "
                "noise to the noisy ones. Leave out --noise, or give only the clean labels."
            )
        torch.default_generator.manual_seed(seed_of(seed, "noise"))
        noise, data = noise_model.corrupt(data), attrs.evolve(data, reviews={})
        labels, truth = (
            noise.labels,
            _truth(data, labels, noise.labels, noise.truth, noise.rate, noise.foreign),
        )
        if noise.inputs is not None:
            data = attrs.evolve(data, train=attrs.evolve(data.train, inputs=noise.inputs, captions=None))
        if answers := noise.answers:
            given = (given_labels(data) >= 0)[answers.rows]
            answers = Answers(
                answers.rows[given], answers.annotators[given], answers.labels[given], answers.names
            )
    groups = data.train.groups
    if groups is not None and (count := len(groups[rows].unique())) < _FEWEST_GROUPS:
        raise UsageError(
            f"The samples form {count} group(s), and folds need at least {_FEWEST_GROUPS}. Name finer groups, or none."
        )
    return Splits(data, labels, rows, rows[:0], truth, answers)


def with_validation(splits: Splits, fraction: float, seed: int, groups: Tensor | None = None) -> Splits:
    """Holds out the data's own validation rows, or the latest, or a random share. `groups` are of the labelled rows."""
    data, rows = splits.data, splits.labelled_rows
    labels, generator = splits.labels[rows], torch.Generator().manual_seed(seed_of(seed, "split"))
    if groups is not None and len(groups.unique()) == len(groups):
        groups = None
    if data.validation_rows is not None:
        held_out = data.validation_rows[torch.isin(data.validation_rows, rows)]
    elif data.train.times is not None:
        held_out = rows[_hold_out_latest(data.train.times[rows], labels, groups, fraction)]
    elif groups is None:
        held_out = rows[_hold_out(labels, fraction, generator)]
    else:
        held_out = rows[_hold_out_groups(labels, groups, fraction, generator)]
    trained = rows[~torch.isin(rows, held_out)]
    return attrs.evolve(splits, train_rows=trained, validation_rows=held_out if fraction else held_out[:0])


def _hold_out_latest(times: Tensor, labels: Tensor, groups: Tensor | None, fraction: float) -> Tensor:
    """Whole groups, each by its earliest row; ties go by the rows' order. A label that no earlier row has trains."""
    groups = torch.arange(len(times)) if groups is None else groups
    places = times.argsort(stable=True).argsort()
    starts = torch.zeros_like(places).scatter_reduce(0, groups, places, "amin", include_self=False)[groups]
    is_later = starts > starts.kthvalue(max(1, len(times) - round(fraction * len(times)))).values
    with_new_labels = groups[~torch.isin(labels, labels[~is_later])]
    return (is_later & ~torch.isin(groups, with_new_labels)).nonzero().squeeze(1)


def _hold_out_groups(labels: Tensor, groups: Tensor, fraction: float, generator: torch.Generator) -> Tensor:
    """Whole groups. Each goes by its rarest label, so that some group with that label still trains."""
    distinct, group_of = groups.unique(return_inverse=True)
    rarity = labels.bincount().argsort(stable=True).argsort()[labels]
    rarest = torch.zeros_like(distinct).scatter_reduce(0, group_of, rarity, "amin", include_self=False)
    return torch.isin(group_of, _hold_out(rarest, fraction, generator)).nonzero().squeeze(1)


def _hold_out(labels: Tensor, fraction: float, generator: torch.Generator) -> Tensor:
    """That share of each label's samples, rounded, and never a label's last one."""
    shuffled = torch.randperm(len(labels), generator=generator)
    counts = labels.bincount().tolist()
    groups = shuffled[labels[shuffled].argsort(stable=True)].split(counts)
    held = [group[: min(round(fraction * len(group)), len(group) - 1)] for group in groups]
    return torch.cat(held).sort().values
