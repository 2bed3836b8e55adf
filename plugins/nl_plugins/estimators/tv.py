import math
from typing import Literal

import attrs
import torch
from attrs.validators import ge, gt
from torch import Tensor, nn
from torch.nn.functional import one_hot

from nl_plugins.estimators.learned import LearnedEstimator, Sharpened, started
from nl_plugins.formulas import dirichlet
from nlcore import Batch, Optimiser, Output, Trainable, Transition, option, state

_PAPER_STEPS, _PAPER_BATCH = 4000, 512


def total_variation(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).abs().sum(1).mean() / 2


def recounted(concentrations: Tensor, guesses: Tensor, labels: Tensor, decay: float, gain: float) -> Tensor:
    """decay A + gain C, where C counts the (guess, label) pairs. Unlike `bincount`, it waits for no device."""
    classes = len(concentrations)
    return (
        decay * concentrations + gain * one_hot(guesses, classes).float().T @ one_hot(labels, classes).float()
    )


class RowSoftmax(nn.Module):
    def __init__(self, num_classes: int) -> None:
        super().__init__()
        # A diagonal of 0.5 would leave two classes with a singular T, which says nothing about their order.
        self.scores = nn.Parameter(math.log(max(num_classes - 1, 2)) * torch.eye(num_classes))

    def forward(self) -> Tensor:
        return self.scores.softmax(1)


@attrs.define
class TotalVariation(LearnedEstimator):
    """Learns T beside the classifier, and rewards predictions that lie far apart, so that T must hold the noise.

    The gradient variant learns a row softmax with its own Adam. The Dirichlet variant draws T from
    concentrations that count (drawn class, label) pairs.
    The reward reaches the classifier, as in the paper; RENT's code detaches it, which `weight = 0` mimics.
    The paper's rates suit its 4000 steps of 512 samples, so by default they are rescaled to this run's.

    T drifts towards the identity while the network is unsure, and the reward is too weak to bring it back.
    So by default T starts at the labels counted after a warm-up (`warm_start`), and learns from p squared
    (`sharpen`). Where classes overlap widely, that counts some overlap as noise. Without a warm start,
    the gradient variant starts at a diagonal of 0.5, or of 2/3 for two classes.
    """

    paper = "Zhang, Niu and Sugiyama, ICML 2021"
    tolerance = 0.1

    variant: Literal["gradient", "dirichlet"] = option("gradient", "How T is learned.")
    weight: float = option(0.1, "The paper's gamma.", ge(0))
    lr: float = option(5e-3, "The gradient variant's learning rate of T, before rescaling.", gt(0))
    prior: float = option(
        100.0, "The Dirichlet variant starts at this times its first T; 10 on MNIST.", gt(0)
    )
    rescale: bool = option(True, "Let T move as far in this run as in the paper's. false keeps its rates.")
    schedule: Literal["one-cycle", "constant"] = option(
        "one-cycle", "Of that rate. RENT's code keeps it constant."
    )
    matrix: RowSoftmax = state()
    concentrations: Tensor = state()

    def published(self) -> dict[str, object]:
        return super().published() | {"rescale": False}

    def setup(self) -> None:
        if self.variant == "gradient":
            self.matrix = RowSoftmax(self.context.num_classes)
        else:
            self.concentrations = self.prior * torch.eye(self.context.num_classes)

    def start_at(self, counts: Tensor) -> None:
        if self.variant == "gradient":
            self.matrix.scores.copy_(started(self.matrix(), counts).log())
        else:
            self.concentrations = self.prior * started(
                torch.eye(self.context.num_classes, device=counts.device), counts
            )

    def _pace(self) -> float:
        """How many of the paper's steps one step stands for. The cap keeps T from outrunning the network."""
        steps = self.context.epochs * math.ceil(len(self.context.labels) / self.context.batch_size)
        return min(_PAPER_STEPS / steps, 10) if self.rescale else 1

    def trains(self) -> list[Trainable]:
        if self.variant == "dirichlet":
            return []
        adam = Optimiser(algorithm="adam", lr=self.lr * self._pace(), schedule=self.schedule)
        return [Trainable(self.matrix, adam)]

    def transition(self, batch: Batch, output: Output) -> Transition:
        if self.variant == "gradient":
            return Sharpened(self.matrix(), self.sharpen)
        concentrations = self.concentrations.clamp_min(1e-8)
        if torch.is_grad_enabled() and self.learner.network.training:
            return Transition(dirichlet(concentrations, len(concentrations)))
        return Transition(concentrations / concentrations.sum(1, keepdim=True))

    def regulariser(self, batch: Batch, output: Output, transition: Transition) -> Tensor:
        p = output.logits.softmax(1)
        if self.variant == "dirichlet":
            sharp = (self.sharpen * output.logits.detach()).softmax(1)
            drawn = (sharp / torch.empty_like(p).exponential_()).argmax(1)  # Categorical(sharp)
            pace = self._pace()
            gain = 0.01 * pace * (_PAPER_BATCH / self.context.batch_size if self.rescale else 1)
            self.concentrations = recounted(self.concentrations, drawn, batch.labels, 0.999**pace, gain)
        first, second = torch.randint(len(p), (2, len(p)), device=p.device)
        return -self.weight * total_variation(p.index_select(0, first), p.index_select(0, second))
