"""The interface that gives out-of-fold predictions, on which an audit and some estimators rest."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import attrs
import torch
from torch import Tensor

from nlcore.api.folds import cross_validated, stratified_folds
from nlcore.api.labels import MOST_CLASSES
from nlcore.api.out_of_fold import OutOfFold
from nlcore.api.plugin import Plugin

_FOLDS = 5


def _own_rows(task: "Task") -> Tensor:
    return torch.arange(len(task.labels))


def _one_by_one(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    return [*map(work, items)]


@attrs.frozen(kw_only=True, eq=False)
class Task:
    """The labelled samples that a predictor is asked about. All tensors are on the CPU."""

    inputs: Any
    """(N, D) features. A caller's own model gets whatever the caller gave, and a predictor of networks None."""
    labels: Tensor
    """(N,): noisy, and as they were before any review."""
    num_classes: int
    groups: Tensor = attrs.Factory(_own_rows, takes_self=True)
    """(N,): samples that share a number, as copies do, must share a fold."""
    representatives: Tensor = attrs.Factory(_own_rows, takes_self=True)
    """(N,): the row that stands for each sample. Where a row was simply repeated, that is its first copy."""
    table_columns: int = 0
    """How many of the inputs, counted from the last, are a table's columns beside an encoder's features."""
    unlabelled: Any = None
    """The inputs of samples without a label, if there are any."""
    reviewed: Tensor | None = None
    """(N,): the class that a review gave each sample, or else -1."""
    train_network: Callable[[Tensor], OutOfFold] | None = None
    """For a predictor that declares `trains_networks`: runs the audit's method without the samples of a mask, and
    predicts those. If the mask is empty, it gives all samples' running means from training."""
    device: torch.device | str = "cpu"
    """Where large products may be computed."""
    in_parallel: Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]] = _one_by_one
    """`map`, shared among the run's processes. The work draws no random numbers, and its results are on the CPU."""

    @property
    def class_sizes(self) -> Tensor:
        """(K,): how many groups have each label."""
        pairs: Tensor = (self.groups * self.num_classes + self.labels).unique()
        return (pairs % self.num_classes).bincount(minlength=self.num_classes)


@attrs.define
class Predictor(Plugin):
    """Predicts every sample out of fold. Write `fit`, or for more control `predict`."""

    kind: ClassVar[str] = "predictor"
    most_classes: ClassVar[int] = MOST_CLASSES
    trains_networks: ClassVar[bool] = False
    """Whether it calls `Task.train_network`, which only an audit offers, and reads no features."""
    reads_half: ClassVar[bool] = False
    """Whether it takes float16 inputs, as large data may be stored. Other predictors get a float32 copy."""

    def fit(self, features: Tensor, labels: Tensor, num_classes: int) -> Any:
        """A `FittedModel` of the labels' logits, or a fitted scikit-learn classifier. Some classes may be absent."""
        raise NotImplementedError

    def predict(self, task: Task) -> OutOfFold:
        """By default, five folds of `fit`, and one more fit to all samples as the model."""
        rows, places = task.representatives.unique(return_inverse=True)
        features, labels = task.inputs[rows], task.labels[rows]
        fold_of = stratified_folds(labels, _FOLDS, task.groups[rows])
        logits, model = cross_validated(self.fit, features, labels, task.num_classes, fold_of)
        with torch.no_grad():
            unlabelled = None if task.unlabelled is None else model(task.unlabelled)
        return OutOfFold(logits[places], model=model, unlabelled=unlabelled)

    def bytes_needed(self, count: int, width: int, num_classes: int) -> int:
        """Roughly, at its peak and beside the inputs: for `--dry-run`, and to refuse what cannot fit."""
        return 4 * count * (2 * width + 4 * num_classes)
