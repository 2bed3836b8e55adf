import attrs
from torch import Tensor
from torch.nn.functional import cross_entropy

from nlcore import Batch, Transition, Utilizer


def log_importance(logits: Tensor, labels: Tensor, transition: Transition) -> Tensor:
    """ln (p_y / q_y), with q = p @ T: how much likelier the label is as a clean one than as a noisy one."""
    return -cross_entropy(logits, labels, reduction="none") - transition.log_likelihood(logits, labels)


@attrs.define
class Reweight(Utilizer):
    """w l_y with w = p_y / (p @ T)_y, held constant.

    When T is being revised, the weight keeps its gradient, as in T-Revision.
    """

    paper = "Liu and Tao, TPAMI 2016; Xia et al., NeurIPS 2019"
    reads = "column"

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        weights = log_importance(logits.detach(), batch.labels, transition.detach()).exp()
        return (weights * cross_entropy(logits, batch.labels, reduction="none")).mean()

    def live_loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        weights = log_importance(logits, batch.labels, transition).exp()
        return (weights * cross_entropy(logits, batch.labels, reduction="none")).mean()
