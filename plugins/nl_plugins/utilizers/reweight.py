import attrs
from torch import Tensor
from torch.nn.functional import cross_entropy

from nlcore import Batch, Transition, Utilizer


def log_importance(logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
    """ln (p_y / q_y), with q = p @ T: how much likelier the label is as a clean one than as a noisy one.

    A reviewed label is a clean one already, and its weight is 1.
    """
    labels = batch.labels
    log_weights = -cross_entropy(logits, labels, reduction="none") - transition.log_likelihood(logits, labels)
    return (
        log_weights if batch.known is None else log_weights.masked_fill(batch.known.count_nonzero(1) == 1, 0)
    )


@attrs.define
class Reweight(Utilizer):
    """w l_y with w = p_y / (p @ T)_y, held constant.

    When T is being revised, the weight keeps its gradient, as in T-Revision.
    """

    paper = "Liu and Tao, TPAMI 2016; Xia et al., NeurIPS 2019"
    reads = "column"

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        weights = log_importance(logits.detach(), batch, transition.detach()).exp()
        return (weights * cross_entropy(logits, batch.labels, reduction="none")).mean()

    def live_loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        weights = log_importance(logits, batch, transition).exp()
        return (weights * cross_entropy(logits, batch.labels, reduction="none")).mean()
