import attrs
from attrs.validators import ge
from torch import Tensor

from nl_plugins.utilizers.reweight import Reweight
from nl_plugins.utilizers.snl import SIGMA_HELP, label_noise
from nlcore import Batch, Transition, option


@attrs.define
class RwEps(Reweight):
    """w l_y + sigma sum_k z_k l_k: Reweight, plus the Gaussian label noise of `snl`.

    The authors release no code for it, and write it as a sum with normalised weights. Here it is a batch
    mean with the raw w = p_y / (p @ T)_y, so that sigma means the same as in `snl`.
    """

    paper = "Bae, Shin, Na and Moon, ICLR 2024"

    sigma: float | None = option(None, SIGMA_HELP, ge(0))

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        return super().loss(logits, batch, transition) + label_noise(logits, self.sigma)

    def live_loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        return super().live_loss(logits, batch, transition) + label_noise(logits, self.sigma)
