"""Several annotators' labels."""

from collections.abc import Sequence
from typing import Any

import attrs
import torch
from torch import Tensor

from nlcore.api.errors import UsageError
from nlcore.api.input_kind import as_tensor
from nlcore.api.labels import NO_LABEL

MOST_ANNOTATORS = 100_000


def _positions(values: Any) -> Tensor:
    return as_tensor(values, "answers").long()


@attrs.frozen(eq=False)
class Answers:
    """Who said what, with one entry for each answer. A sample may have any number of them."""

    rows: Tensor = attrs.field(converter=_positions)
    """The sample's row in `Data.train`."""
    annotators: Tensor = attrs.field(converter=_positions)
    """Positions in `names`."""
    labels: Tensor = attrs.field(converter=_positions)
    """Positions in `Data.classes`."""
    names: Sequence[str]

    def __attrs_post_init__(self) -> None:
        if not len(self.rows) == len(self.annotators) == len(self.labels):
            raise UsageError("Give each answer a row, an annotator and a label.")
        if len(self.names) > MOST_ANNOTATORS:
            raise UsageError(
                f"There are {len(self.names):,} annotators, and nl takes up to {MOST_ANNOTATORS:,}. Check that the "
                "column names people, and not answers."
            )

    @staticmethod
    def wide(labels: Any, names: Sequence[str] | None = None) -> "Answers":
        """From (N, A) or (N,) positions in `Data.classes`, with -1 for no answer. The default names count from 0."""
        table = _positions(labels).reshape(len(labels), -1)
        rows, annotators = (table != NO_LABEL).nonzero().T
        return Answers(rows, annotators, table[rows, annotators], names or [*map(str, range(table.shape[1]))])

    def majority(self, count: int) -> Tensor:
        """(count,): each sample's commonest answer, the first class among equals, or -1 if it has none."""
        classes = int(self.labels.max()) + 1 if len(self.labels) else 1
        pairs, votes = (self.rows * classes + self.labels).unique(return_counts=True)
        ranks = votes * classes + classes - 1 - pairs % classes
        best = torch.zeros(count, dtype=torch.long).scatter_reduce(0, pairs // classes, ranks, "amax")
        return torch.where(best > 0, classes - 1 - best % classes, NO_LABEL)

    def of_rows(self, chosen: Tensor) -> "Answers":
        """Those about the samples where `chosen` is true, which are numbered anew."""
        kept = chosen[self.rows]
        rows = (chosen.cumsum(0) - 1)[self.rows[kept]]
        return Answers(rows, self.annotators[kept], self.labels[kept], self.names)


@attrs.frozen(eq=False)
class Consensus:
    """What an annotator model makes of the answers."""

    logits: Tensor
    """(N, K): ln of the posterior."""
    majority: Tensor
    """(N,), with -1 where there is no answer. The annotators' skill breaks a tie."""
    answers: Answers
    accuracy: Tensor
    """(A,)"""
    matrix: Tensor
    """The T of all answers together."""
    error_correlation: float
    """The chance that a sample's second answer merely repeats its first."""

    @property
    def labels(self) -> Tensor:
        """The likeliest class. One that nobody gave must be likelier than not, or a common class wins by default."""
        allowed = self.logits.exp() > 0.5
        allowed[self.answers.rows, self.answers.labels] = True
        allowed |= ~allowed.any(1, keepdim=True)
        return self.logits.masked_fill(~allowed, -torch.inf).argmax(1)
