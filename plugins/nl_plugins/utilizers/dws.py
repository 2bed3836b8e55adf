import attrs
import torch
from attrs.validators import gt, le
from torch import Tensor
from torch.distributions import Gamma
from torch.nn.functional import cross_entropy

from nl_plugins.formulas import off_mps
from nl_plugins.utilizers.reweight import log_importance
from nlcore import Batch, Transition, Utilizer, option


def dirichlet(concentration: Tensor, draws: int) -> Tensor:
    """(draws, n), sampled in log space: plain gamma draws all underflow when the concentrations are tiny."""
    concentration = concentration.clamp_min(1e-30).expand(draws, -1)
    shape = off_mps(concentration) + 1
    boosted = Gamma(shape, torch.ones_like(shape), validate_args=False).sample().to(concentration.device)
    # Gamma(a) is distributed as Gamma(a + 1) U^(1 / a).
    return (boosted.log() + (1 - torch.rand_like(boosted)).log() / concentration).softmax(1)


@attrs.define
class Dws(Utilizer):
    """Weights the batch by draws from Dirichlet(alpha mu), where mu is Reweight's weights, normalised.

    A small alpha gives RENT, and a large one self-normalised Reweight.
    """

    paper = "Bae, Shin, Na and Moon, ICLR 2024"
    reads = "column"

    alpha: float = option(10.0, "The concentration. The authors sweep 0.1 to 1000.", gt(0))
    budget: float = option(1.0, "The number of draws M, as a share of the batch.", gt(0), le(100))

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        mean = log_importance(logits.detach(), batch, transition).softmax(0)
        weights = dirichlet(self.alpha * mean, max(1, round(self.budget * len(batch)))).mean(0)
        return (weights * cross_entropy(logits, batch.labels, reduction="none")).sum()
