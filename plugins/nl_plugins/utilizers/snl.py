import attrs
import torch
from attrs.validators import ge
from torch import Tensor
from torch.nn.functional import cross_entropy

from nl_plugins.utilizers.shared import by_class_count
from nlcore import Batch, Transition, Utilizer, option

SIGMA_HELP = "The noise's standard deviation. By default 0.25 up to 10 classes, falling to 0.05 at 100."


def label_noise(logits: Tensor, sigma: float | None) -> Tensor:
    """The batch mean of sigma sum_k z_k l_k, with a fresh standard normal z for each sample and class."""
    if sigma is None:
        sigma = by_class_count(logits.shape[1], 0.25, 0.05)
    return -sigma * (torch.randn(logits.shape, device=logits.device) * logits.log_softmax(1)).sum(1).mean()


@attrs.define
class Snl(Utilizer):
    """l_y + sigma sum_k z_k l_k: cross-entropy against a one-hot label with fresh Gaussian noise on it.

    The noise averages to 0, and keeps the network out of the sharp minima that memorise wrong labels.
    This is the form that the RENT paper gives. The default sigma is below the published 0.5 to 1, which
    slows learning too much for a run of some tens of epochs.
    """

    paper = "Chen, Chen, Ye, Zhao and Heng, ICLR 2021"
    reads = "nothing"

    sigma: float | None = option(None, SIGMA_HELP, ge(0))

    def published(self) -> dict[str, object]:
        return {"sigma": 0.5}

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        return cross_entropy(logits, batch.labels) + label_noise(logits, self.sigma)
