import attrs
import torch
from attrs.validators import gt
from torch import Tensor

from nlcore import Batch, Estimator, Output, Transition, WarmUp, option, state


@attrs.define
class Counts(Estimator):
    """After a warm-up, takes each predicted class as the clean one and counts its noisy labels."""

    frozen = True
    tolerance = 0.15

    prior: float = option(1.0, "Added to every count, so that no label is impossible.", gt(0))
    matrix: Tensor = state()

    def warm_up(self) -> WarmUp:
        return WarmUp()

    def after_warm_up(self) -> None:
        self.matrix = self.estimate(self.context.predict(self.learner.network), self.context.labels)

    def estimate(self, logits: Tensor, labels: Tensor) -> Tensor:
        classes = logits.shape[1]
        pairs = torch.bincount(logits.argmax(1) * classes + labels, minlength=classes**2)
        counts = pairs.view(classes, classes) + self.prior
        return counts / counts.sum(1, keepdim=True)

    def transition(self, batch: Batch, output: Output) -> Transition:
        return Transition(self.matrix)
