import attrs
from attrs.validators import gt, le
from torch import Tensor
from torch.nn.functional import cross_entropy

from nl_plugins.formulas import dirichlet
from nl_plugins.utilizers.resampling import Resampling
from nlcore import Batch, Transition, option


@attrs.define
class Dws(Resampling):
    """Weights the batch by draws from Dirichlet(alpha mu), where mu is Reweight's weights, normalised.

    A small alpha gives RENT, and a large one self-normalised Reweight.
    """

    alpha: float = option(10.0, "The concentration. The authors sweep 0.1 to 1000.", gt(0))
    budget: float = option(1.0, "The number of draws M, as a share of the batch.", gt(0), le(100))

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        mean = self.log_weights(logits, batch, transition).softmax(0)
        weights = dirichlet(self.alpha * mean, max(1, round(self.budget * len(batch)))).mean(0)
        return (weights * cross_entropy(logits, batch.labels, reduction="none")).sum()
