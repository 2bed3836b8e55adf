import attrs
import torch
from attrs.validators import ge
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from nl_plugins.formulas import bounded_losses, ramp
from nl_plugins.strategies.shared import class_shares
from nl_plugins.utilizers.shared import CAPPED_HELP
from nlcore import Batch, Stage, Strategy, Trainable, Transition, option, state

_SIEVE_SHARE = 0.65
_SURE_MARGIN = -8
_LARGEST_HANDICAP = 0.2


def covariance(losses: Tensor, labels: Tensor, expected: Tensor) -> Tensor:
    """sum_i P(y* = i) sum_j Cov_i([y = j], l_j), given each sample's mean of [y = j] over its class y*."""
    return ((one_hot(labels, losses.shape[1]) - expected) * losses).sum(1).mean()


@attrs.define
class Cal(Strategy):
    """Covariance-assisted learning: a peer loss, less the covariance between label noise and the losses.

    The stage `sieve` trains on the CORES loss and guesses each sample's Bayes label y*: its own label where
    the network is sure of that, and else the prediction. The main stage trains a new network on
    CE - beta sum_k prior_k l_k - the covariance of [y = j] and l_j within each class of y*.

    The schedules are the released code's, as shares. The code also centres l_j on the previous epoch's
    means, which changes neither a gradient nor an epoch's mean loss, and is left out.
    """

    paper = "Zhu, Liu and Liu, CVPR 2021"
    utilizer = "unused"

    beta: float | None = option(
        None,
        "The main stage's final beta; the sieve's is twice it. By default 1, and less where classes are "
        "unequal. The code's CIFAR-100 run amounts to 10, which collapses a short run.",
        ge(0),
    )
    capped: bool = option(True, CAPPED_HELP)
    sieve_beta: float = state()
    main_beta: float = state()
    sieve_prior: Tensor = state()
    prior: Tensor = state()
    expected_labels: Tensor = state()
    """(K, K): the mean one-hot label of each class of y*."""
    bayes_labels: Tensor = state()

    def published(self) -> dict[str, object]:
        return {"capped": False}

    def setup(self) -> None:
        self.prior = class_shares(self.context.labels, self.context.num_classes)
        roots = self.prior.sqrt()
        self.sieve_prior = roots / roots.sum()
        self.sieve_beta, self.main_beta = self._beta(2, self.sieve_prior), self._beta(1, self.prior)

    def _beta(self, multiple: int, prior: Tensor) -> float:
        if self.beta is not None:
            return multiple * self.beta
        # The peer term takes beta x prior_k off each class's posterior, so a large gap would decide alone.
        gap = float(prior.max() - prior.min())
        return min(multiple, _LARGEST_HANDICAP / max(gap, 1e-9)) if self.capped else multiple

    def stages_before(self) -> list[Stage]:
        return [
            Stage(
                name="sieve",
                epochs=self.context.share_of_epochs(_SIEVE_SHARE),
                trains=[Trainable(self.learners[0].network)],
                loss=self.sieve_loss,
                finish=self._guess_bayes_labels,
            )
        ]

    def sieve_loss(self, batch: Batch) -> Tensor:
        logits = self.learners[0].network(batch.inputs).logits
        beta = self.sieve_beta * ramp(batch.progress * _SIEVE_SHARE, 0.1, 0.4)
        peer = (bounded_losses(logits, 1e-8) @ self.sieve_prior).mean()
        return cross_entropy(logits, batch.labels) - beta * peer

    def _guess_bayes_labels(self) -> None:
        network, labels = self.learners[0].network, self.context.labels
        logits = self.context.predict(network)
        margins = cross_entropy(logits, labels, reduction="none") - bounded_losses(logits, 1e-8).mean(1)
        self.bayes_labels = torch.where(margins < _SURE_MARGIN, labels, logits.argmax(1))
        self.expected_labels = Transition.counted(self.bayes_labels, labels, self.context.num_classes).matrix
        self.context.reset(network)

    def loss(self, batch: Batch) -> Tensor:
        logits = self.learners[0].network(batch.inputs).logits
        losses = bounded_losses(logits, 1e-5)
        return (
            cross_entropy(logits, batch.labels)
            - self.main_beta * ramp(batch.progress, 0.1, 0.4) * (losses @ self.prior).mean()
            - covariance(losses, batch.labels, self.expected_labels[self.bayes_labels[batch.ids]])
        )
