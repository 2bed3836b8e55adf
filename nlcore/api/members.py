"""The interface by which a classifier joins an ensemble predictor."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import attrs
import torch
from torch import Tensor

from nlcore.api.fitted import FittedModel
from nlcore.api.folds import cross_validated, independent_rows
from nlcore.api.plugin import Plugin

T = TypeVar("T")


@attrs.frozen(kw_only=True, eq=False)
class Folds:
    """The samples that all members are fitted to, in random order and on the CPU."""

    inputs: Tensor
    """(N, D), as they were given."""
    features: Tensor
    """The same, on a scale where distance means something."""
    targets: Tensor
    """(N, K): the noisy labels, one-hot, or after reviews the posterior."""
    fold_of: Tensor
    """(N,): from 0 to F - 1."""
    groups: Tensor | None = None
    """(N,), numbered from 0, if many samples share a group. A group's samples are in one fold."""
    table_columns: int = 0
    """How many of the inputs, counted from the last, are a table's columns beside an encoder's features."""
    unlabelled: Tensor | None = None
    """The features of some samples that have no label."""
    helps: Callable[[Tensor, Tensor], bool] = lambda held_out, scores: True
    """Whether these scores of a mask's samples add to the other members'. A costly member asks after one fold."""
    _shared: dict[object, Any] = attrs.field(init=False, factory=dict)

    @property
    def labels(self) -> Tensor:
        return self.targets.argmax(1)

    @property
    def num_classes(self) -> int:
        return self.targets.shape[1]

    @property
    def used(self) -> Tensor:
        """(F + 1, N): the samples that each chain trains on. Chain f leaves out fold f, and the last has all."""
        return self.fold_of != torch.arange(int(self.fold_of.max()) + 2).unsqueeze(1)

    @property
    def independent_rows(self) -> Tensor:
        """All rows in order, but of a group that has one label throughout, only the first."""
        return independent_rows(self.labels, self.groups)

    def shared(self, make: Callable[["Folds"], T]) -> T:
        """`make(self)`, computed once for all rounds and members."""
        if make not in self._shared:
            self._shared[make] = make(self)
        value: T = self._shared[make]
        return value


@attrs.define
class Member(Plugin):
    """One classifier of an ensemble, whose stacking weight says how much it counts. Most write only `fit`."""

    kind: ClassVar[str] = "member"
    reads_raw: ClassVar[bool] = False
    """Whether it and its model take `Folds.inputs` in place of `Folds.features`."""
    in_rounds: ClassVar[bool] = False
    """Whether it writes `fit_chains`, and is fitted again in each round. Others are fitted once, at the end."""

    def fit(self, features: Tensor, labels: Tensor, num_classes: int) -> Any:
        """A `FittedModel` of class scores, or a fitted scikit-learn classifier. Some classes may be absent."""
        raise NotImplementedError

    def cross_validate(self, folds: Folds) -> tuple[Tensor, FittedModel] | None:
        """(N, K) out-of-fold scores and a model for new samples, or None where it does not apply."""
        features = folds.inputs if self.reads_raw else folds.features
        return cross_validated(self.fit, features, folds.labels, folds.num_classes, folds.fold_of)

    def fit_chains(self, folds: Folds, targets: Tensor) -> tuple[Tensor, FittedModel] | None:
        """Each chain's scores of all samples, and the last chain's model; or None where it does not apply.

        Targets and scores are (F + 1, N, K). The targets are soft, and 0 where `Folds.used` is false. Scores become
        the next round's targets, so a flexible model must leave each training sample, with its group, out of its
        own score.
        """
        raise NotImplementedError
