from functools import partial
from typing import Literal

import attrs
import torch
from attrs.validators import ge, gt
from torch import Tensor
from torch.nn.functional import cross_entropy

from nl_plugins.estimators.constant import ConstantEstimator
from nlcore import Network, Stage, Trainable, UsageError, option, state, stratified_folds


def thresholds(p: Tensor, labels: Tensor) -> Tensor:
    """The mean of p_j over the samples labelled j. No sample passes that of an unused label."""
    return torch.stack([p[labels == j, j].mean() for j in range(p.shape[1])]).nan_to_num(nan=torch.inf)


def calibrated(counts: Tensor, labels: Tensor) -> Tensor:
    """T from C[label, guess], whose rows are first scaled to their labels' sample counts."""
    joint = counts.float().clone()
    joint.diagonal().clamp_(min=1)
    joint *= (labels.bincount(minlength=len(joint)).clamp_min(1) / joint.sum(1)).unsqueeze(1)
    return (joint / joint.sum(0)).T.contiguous()


@attrs.define
class ConfidentJoint(ConstantEstimator):
    """Counts labels against the classes that a network is confident of, on samples that it did not train on.

    A class is a candidate where its p reaches its mean among the samples with that label. The predictions
    come from cross-validation: each fold is a stage that trains a new network on plain cross-entropy.
    Among several candidates the paper takes the likeliest, and the cleanlab library the likeliest of all
    classes. As in that library, each label counts as right at least once, so that no row of T is empty.
    """

    paper = "Northcutt, Jiang and Chuang, JAIR 2021"
    tolerance = 0.2

    folds: int = option(5, "Of the cross-validation, each with its share of every label.", ge(2))
    epochs: float = option(0.25, "Each fold's length, as a share of the main stage's.", gt(0))
    among: Literal["candidates", "all"] = option(
        "candidates", "Where several classes pass, pick among these."
    )
    network: Network = state()
    fold_of: Tensor = state()
    held_out: Tensor | None = state()

    def published(self) -> dict[str, object]:
        return {"among": "all"}

    def setup(self) -> None:
        labels = self.context.labels
        if self.folds > len(labels):
            raise UsageError(
                f"confident-joint.folds is {self.folds}, but there are only {len(labels)} training samples. "
                "Use fewer folds."
            )
        self.network = self.context.new_network()
        self.fold_of = stratified_folds(labels, self.folds)

    def stages_before(self) -> list[Stage]:
        return [self._stage(fold) for fold in range(self.folds)]

    def _stage(self, fold: int) -> Stage:
        return Stage(
            name=f"fold-{fold + 1}",
            epochs=self.context.share_of_epochs(self.epochs),
            trains=[Trainable(self.network)],
            start=lambda: self.context.reset(self.network),
            samples=lambda epoch: (self.fold_of != fold).nonzero().squeeze(1),
            loss=lambda batch: cross_entropy(self.network(batch.inputs).logits, batch.labels),
            scored=[self.network],
            finish=partial(self._predict, fold),
        )

    def _predict(self, fold: int) -> None:
        labels, ids = self.context.labels, (self.fold_of == fold).nonzero().squeeze(1)
        p = self.context.predict(self.network, ids).softmax(1)
        if self.held_out is None:
            self.held_out = p.new_zeros(len(labels), p.shape[1])
        self.held_out[ids] = p
        if fold == self.folds - 1:
            self.matrix = calibrated(self.count(self.held_out, labels), labels)
            self.held_out = None  # or every later checkpoint would hold it

    def count(self, p: Tensor, labels: Tensor) -> Tensor:
        """C[label, guess], over the samples that have a candidate."""
        classes = p.shape[1]
        passes = p >= thresholds(p, labels) - 1e-6  # a mean of equal values may round above them
        guesses = (p * passes).argmax(1)
        if self.among == "all":
            guesses = torch.where(passes.sum(1) > 1, p.argmax(1), guesses)
        return (
            (labels * classes + guesses)[passes.any(1)].bincount(minlength=classes**2).view(classes, classes)
        )
