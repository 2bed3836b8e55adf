import math

import attrs
import torch
from attrs.validators import ge, lt
from torch import Tensor
from torch.nn.functional import cross_entropy

from nl_plugins.utilizers.shared import by_class_count
from nlcore import Batch, Transition, Utilizer, option

LOG_ZERO = math.log(1e-4)
LOG_ZERO_HELP = "A, which stands in for ln 0: ln 1e-4 in the released code, and -4 in the paper."


def reverse_cross_entropy(losses: Tensor, log_zero: float) -> Tensor:
    """-A (1 - p_y), from each sample's -ln p_y: cross-entropy with label and prediction swapped."""
    return log_zero * torch.expm1(-losses)


@attrs.define
class Sce(Utilizer):
    """a CE + b RCE, where the reverse cross-entropy RCE = -A (1 - p_y) is bounded, and so robust to noise.

    A follows the released code, since the published weights go with it. The default weights are the
    authors' for CIFAR-10 up to 10 classes, theirs for CIFAR-100 from 100, and in between for the rest.
    """

    paper = "Wang, Ma, Chen, Luo, Yi and Bailey, ICCV 2019"
    reads = "nothing"

    alpha: float | None = option(None, "a. By default 0.1 up to 10 classes, rising to 6 at 100.", ge(0))
    beta: float | None = option(None, "b. By default 1 up to 10 classes, falling to 0.1 at 100.", ge(0))
    log_zero: float = option(LOG_ZERO, LOG_ZERO_HELP, lt(0))

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        alpha = by_class_count(logits.shape[1], 0.1, 6) if self.alpha is None else self.alpha
        beta = by_class_count(logits.shape[1], 1, 0.1) if self.beta is None else self.beta
        losses = cross_entropy(logits, batch.labels, reduction="none")
        return (alpha * losses + beta * reverse_cross_entropy(losses, self.log_zero)).mean()
