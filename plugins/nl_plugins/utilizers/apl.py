import attrs
from attrs.validators import ge, lt
from torch import Tensor
from torch.nn.functional import nll_loss

from nl_plugins.utilizers.sce import LOG_ZERO, LOG_ZERO_HELP, reverse_cross_entropy
from nl_plugins.utilizers.shared import by_class_count
from nlcore import Batch, Transition, Utilizer, option


@attrs.define
class Apl(Utilizer):
    """a NCE + b RCE: the normalised cross-entropy l_y / sum_k l_k, and the reverse one, -A (1 - p_y).

    Each sums to a constant over the K labels, which makes it robust to symmetric noise. A follows the
    released code, since the published weights go with it. The default weights are the authors' for
    CIFAR-10 up to 10 classes, theirs for CIFAR-100 from 100, and in between for the rest.
    """

    paper = "Ma, Huang, Wang, Romano, Erfani and Bailey, ICML 2020"
    reads = "nothing"

    alpha: float | None = option(None, "a. By default 1 up to 10 classes, rising to 10 at 100.", ge(0))
    beta: float | None = option(None, "b. By default 1 up to 10 classes, falling to 0.1 at 100.", ge(0))
    log_zero: float = option(LOG_ZERO, LOG_ZERO_HELP, lt(0))

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        alpha = by_class_count(logits.shape[1], 1, 10) if self.alpha is None else self.alpha
        beta = by_class_count(logits.shape[1], 1, 0.1) if self.beta is None else self.beta
        log_p = logits.log_softmax(1)
        losses = nll_loss(log_p, batch.labels, reduction="none")
        return (alpha * losses / -log_p.sum(1) + beta * reverse_cross_entropy(losses, self.log_zero)).mean()
