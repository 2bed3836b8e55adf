import math
from typing import Literal

import attrs
import torch
from attrs.validators import ge, gt
from torch import Tensor, nn

from nl_plugins.estimators.learned import LearnedEstimator, Sharpened, optimiser_of_t, started
from nlcore import Batch, Output, Trainable, Transition, option, state


class DominantDiagonal(nn.Module):
    """1 on the diagonal and sigmoid(W) elsewhere, with rows normalised: no entry outgrows the diagonal."""

    def __init__(self, num_classes: int, start: float | None = None) -> None:
        super().__init__()
        if start is None:  # a diagonal near 0.5 for any K, and the paper's value up to ten classes
            start = -2.0 if num_classes <= 10 else -math.log(num_classes - 2)
        self.weights = nn.Parameter(torch.full((num_classes, num_classes), start))

    def forward(self) -> Tensor:
        identity = torch.eye(len(self.weights), device=self.weights.device)
        matrix = identity + (1 - identity) * self.weights.sigmoid()
        return matrix / matrix.sum(1, keepdim=True)

    def start_at(self, counts: Tensor) -> None:
        matrix = started(self(), counts)
        # The cap keeps T invertible, and the sigmoid off its flat end.
        self.weights.copy_((matrix / matrix.diagonal().unsqueeze(1)).clamp(max=0.9).logit())


@attrs.define
class VolMinNet(LearnedEstimator):
    """Learns T beside the classifier, and penalises ln|det T|: the tightest T that fits is the true one.

    T drifts towards the identity while the network is unsure, and the paper's lambda cannot bring it back in
    a short run. So by default T starts at the labels counted after a warm-up (`warm_start`), is fitted against
    p squared (`sharpen`), and has a larger `volume_weight`. Where classes overlap widely, `sharpen` counts some
    overlap as noise.

    Without a warm start, W starts at -ln(K - 2) beyond ten classes, where RENT's code keeps -2 and so nearly
    loses the diagonal. T has its own Adam, as the authors use on MNIST and CIFAR-100, on the run's schedule.
    On CIFAR-10 they use SGD.
    """

    paper = "Li, Liu, Han, Niu and Sugiyama, ICML 2021"
    tolerance = 0.1

    volume_weight: float | None = option(None, "The paper's lambda, 1e-4 there. By default 0.02 / K.", ge(0))
    lr: float = option(0.01, "The learning rate of T.", gt(0))
    start: float | None = option(None, "The first value of W, in place of a warm start.")
    algorithm: Literal["adam", "sgd"] = option("adam", "The optimiser of T. sgd has a momentum of 0.9.")
    matrix: DominantDiagonal = state()

    def published(self) -> dict[str, object]:
        return super().published() | {"volume_weight": 1e-4, "algorithm": "sgd"}

    def setup(self) -> None:
        self.matrix = DominantDiagonal(self.context.num_classes, self.start)

    @property
    def starts_warm(self) -> bool:
        return self.warm_start and self.start is None

    def start_at(self, counts: Tensor) -> None:
        self.matrix.start_at(counts)

    def trains(self) -> list[Trainable]:
        return [Trainable(self.matrix, optimiser_of_t(self.context.optimiser, self.algorithm, self.lr))]

    def transition(self, batch: Batch, output: Output) -> Transition:
        return Sharpened(self.matrix(), self.sharpen)

    def regulariser(self, batch: Batch, output: Output, transition: Transition) -> Tensor:
        volume: Tensor = torch.linalg.slogdet(transition.matrix).logabsdet
        # Each row has 1 / K of the likelihood to hold against the volume.
        weight = 0.02 / len(transition.matrix) if self.volume_weight is None else self.volume_weight
        return weight * volume
