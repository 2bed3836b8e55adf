from typing import Literal

import attrs
import torch
from attrs.validators import ge, le
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from nl_plugins.strategies.shared import prior_penalty
from nlcore import Batch, Epoch, Stage, Strategy, Trainable, option, state

_REMEMBERED_SHARE = 0.05  # the paper's 10 epochs of 200


@attrs.define
class JointOpt(Strategy):
    """Learns soft labels together with a network, and then trains a new network on them.

    The stage `relabel` is as long as the main one and keeps the learning rate constant. Its loss is the
    cross-entropy to the soft labels, plus KL(prior || mean prediction), plus the predictions' entropy. From
    `start` on, each epoch replaces the soft labels by the mean prediction over the last twentieth of the
    stage. The weights are the released code's defaults. The code's prior is uniform, which mislabels
    unequal classes; the default follows the soft labels' own class shares.
    """

    paper = "Tanaka, Ikami, Yamasaki and Aizawa, CVPR 2018"
    utilizer = "unused"

    prior_weight: float = option(1.0, "The paper's alpha.", ge(0))
    entropy_weight: float = option(0.5, "The paper's beta.", ge(0))
    prior: Literal["labels", "uniform"] = option(
        "labels", "The class shares that the mean prediction is held to."
    )
    start: float = option(0.35, "The share of `relabel` after which the labels change.", ge(0), le(1))
    soft_labels: Tensor = state()
    shares: Tensor = state()
    predictions: list[Tensor] = state()
    """(N, K) for each remembered epoch, oldest first."""

    def published(self) -> dict[str, object]:
        return {"prior": "uniform"}

    def setup(self) -> None:
        self._adopt(one_hot(self.context.labels, self.context.num_classes).float())
        self.predictions = []

    def stages_before(self) -> list[Stage]:
        constant = attrs.evolve(self.context.optimiser, schedule="constant")
        return [
            Stage(
                name="relabel",
                epochs=self.context.epochs,
                trains=[Trainable(self.learners[0].network, constant)],
                loss=self.relabelling_loss,
                samples=self._next_epoch,
                finish=self._finish,
            )
        ]

    def _adopt(self, soft_labels: Tensor) -> None:
        self.soft_labels, self.shares = soft_labels, soft_labels.mean(0)
        if self.prior == "uniform":
            self.shares.fill_(1 / len(self.shares))

    def _next_epoch(self, epoch: Epoch) -> None:
        if self.predictions and epoch.progress >= self.start:
            self._adopt(torch.stack(self.predictions).mean(0))
        remembered = self.context.share_of_epochs(_REMEMBERED_SHARE)
        self.predictions = [*self.predictions, torch.zeros_like(self.soft_labels)][-remembered:]

    def relabelling_loss(self, batch: Batch) -> Tensor:
        logits = self.learners[0].network(batch.inputs).logits
        p = logits.softmax(1)
        self.predictions[-1][batch.ids] = p.detach()
        return (
            cross_entropy(logits, self.soft_labels[batch.ids])
            + self.prior_weight * prior_penalty(logits, self.shares)
            + self.entropy_weight * cross_entropy(logits, p)
        )

    def _finish(self) -> None:
        self._adopt(torch.stack(self.predictions).mean(0))
        self.predictions = []
        self.context.reset(self.learners[0].network)

    def loss(self, batch: Batch) -> Tensor:
        return cross_entropy(self.learners[0].network(batch.inputs).logits, self.soft_labels[batch.ids])
