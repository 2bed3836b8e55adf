import math

import attrs
import torch
from attrs.validators import ge, gt
from torch import Tensor, nn

from nlcore import Batch, Estimator, Output, Trainable, Transition, option, state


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


@attrs.define
class VolMinNet(Estimator):
    """Learns T beside the classifier, and penalises ln|det T|: the tightest T that fits is the true one.

    W starts at -ln(K - 2) beyond ten classes, where RENT's code keeps -2 and so nearly loses the diagonal.
    T has its own Adam, as the authors use on MNIST and CIFAR-100, on the run's schedule.
    """

    paper = "Li, Liu, Han, Niu and Sugiyama, ICML 2021"

    volume_weight: float = option(1e-4, "The paper's lambda.", ge(0))
    lr: float = option(0.01, "The learning rate of T.", gt(0))
    start: float | None = option(None, "The first value of W.")
    matrix: DominantDiagonal = state()

    def setup(self) -> None:
        self.matrix = DominantDiagonal(self.context.num_classes, self.start)

    def trains(self) -> list[Trainable]:
        adam = attrs.evolve(self.context.optimiser, algorithm="adam", lr=self.lr, weight_decay=0.0)
        return [Trainable(self.matrix, adam)]

    def transition(self, batch: Batch, output: Output) -> Transition:
        return Transition(self.matrix())

    def regulariser(self, batch: Batch, output: Output, transition: Transition) -> Tensor:
        volume: Tensor = torch.linalg.slogdet(transition.matrix).logabsdet
        return self.volume_weight * volume
