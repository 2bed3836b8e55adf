"""What the columns of a table of scores stand for: every class, or each sample's few likeliest."""

import math
from functools import cached_property
from typing import Any

import attrs
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from nlcore import SparseScores, Transition


@attrs.frozen(eq=False, slots=False)
class ClassColumns:
    """The labels of an (N, K) table, whose column k is class k."""

    labels: Tensor
    num_classes: int

    @property
    def places(self) -> Tensor:
        """(N,): the column of each sample's label."""
        return self.labels

    def one_hots(self) -> Tensor:
        return one_hot(self.places, self.num_classes).float()

    def offsets(self, by_class: Tensor, rows: slice = slice(None)) -> Tensor:
        """What a (K,) offset of the logits adds to these rows' columns."""
        return by_class

    def listed(self, table: Tensor) -> Tensor:
        """The columns that are one class each."""
        return table

    def guesses(self, logits: Tensor) -> Tensor:
        return logits.argmax(1)

    def class_sums(self, table: Tensor) -> Tensor:
        """(K,)"""
        return table.sum(0)

    def label_shares(self, p: Tensor, agreeing: float, other: float) -> Tensor:
        """For each entry: the share of its class's `p`, over all other samples, that has this sample's label.

        A class also has these pseudo-counts under its own label and under each other one.
        """
        counts = p.new_zeros(self.num_classes, self.num_classes).index_add_(0, self.labels, p)
        counts += torch.full_like(counts, other).fill_diagonal_(agreeing)
        return (counts[self.labels] - p).clamp_min(1e-12) / (counts.sum(0) - p)

    def counted(self, posterior: Tensor, **pseudo_counts: Any) -> Tensor:
        """T, as `Transition.counted` gives it."""
        return Transition.counted(posterior, self.labels, self.num_classes, **pseudo_counts).matrix

    def evidence(self, matrix: Tensor) -> Tensor:
        """Each label's column of T."""
        return Transition(matrix).column(self.labels)

    def table_of(self, logits: Tensor) -> Tensor:
        """As (N, K)."""
        return logits


@attrs.frozen(eq=False, slots=False)
class Shortlists(ClassColumns):
    """The columns of `SparseScores`: the label, some other classes, and last all the rest together."""

    classes: Tensor
    """(N, C), without the last column."""

    @property
    def places(self) -> Tensor:
        return torch.zeros_like(self.labels)

    @property
    def _unlisted(self) -> int:
        return self.num_classes - self.classes.shape[1]

    def one_hots(self) -> Tensor:
        return one_hot(self.places, self.classes.shape[1] + 1).float()

    def offsets(self, by_class: Tensor, rows: slice = slice(None)) -> Tensor:
        rest = float(by_class.logsumexp(0)) + math.log(self._unlisted / self.num_classes)
        return pad(by_class[self.classes[rows]], (0, 1), value=rest)

    def listed(self, table: Tensor) -> Tensor:
        return table[:, :-1]

    def guesses(self, logits: Tensor) -> Tensor:
        return self.classes.gather(1, self.listed(logits).argmax(1, keepdim=True)).squeeze(1)

    def class_sums(self, table: Tensor) -> Tensor:
        sums = self.classes.flatten().bincount(self.listed(table).flatten(), self.num_classes)
        return sums + table[:, -1].sum() / self.num_classes

    @cached_property
    def _pairs(self) -> Tensor:
        """(N, C): a number for each pair of a label and a listed class that occurs."""
        pairs: Tensor = (self.classes * self.num_classes + self.labels.unsqueeze(1)).unique(
            return_inverse=True
        )[1]
        return pairs

    def label_shares(self, p: Tensor, agreeing: float, other: float) -> Tensor:
        """The rest's probability is spread evenly over the classes, and the last column is for an average one."""
        classes, listed, rest = self.num_classes, self.listed(p), p[:, -1]
        spread = (self.labels.bincount(rest, classes)[self.labels] - rest).unsqueeze(1) / classes
        counts = self._pairs.flatten().bincount(listed.flatten())[self._pairs].sub_(listed)
        counts[:, 0] += agreeing - other - spread[:, 0]  # the rest never holds the label
        totals = pad(self.class_sums(p)[self.classes] - listed, (0, 1), value=len(p) / classes)
        counts = pad(counts, (0, 1)).add_(spread + other).clamp_min_(1e-12)
        return counts / (totals + agreeing + (classes - 1) * other)

    def counted(self, posterior: Tensor, **pseudo_counts: Any) -> Tensor:
        noisy, weights = (
            self.labels.repeat_interleave(self.classes.shape[1]),
            self.listed(posterior).flatten(),
        )
        return Transition.counted(
            self.classes.flatten(), noisy, self.num_classes, weights=weights, **pseudo_counts
        ).matrix

    def evidence(self, matrix: Tensor) -> Tensor:
        listed = matrix[self.classes, self.labels.unsqueeze(1)]
        rest = (matrix.sum(0)[self.labels] - listed.sum(1)).clamp_min(0) / self._unlisted
        return torch.cat([listed, rest.unsqueeze(1)], 1)

    def table_of(self, logits: Tensor) -> Tensor:
        entries = torch.cat([self.listed(logits), logits[:, -1:] - math.log(self._unlisted)], 1)
        return SparseScores.of(self.classes, entries, self.num_classes)


def columns_of(table: Tensor, labels: Tensor) -> tuple[Tensor, ClassColumns]:
    """The stored entries of an (N, K) table, and what they stand for. Add `columns.offsets` to make logits of them."""
    if isinstance(table, SparseScores):
        return table.entries, Shortlists(labels, table.shape[1], table.classes.long())
    return table, ClassColumns(labels, table.shape[1])
