import attrs
from torch import Tensor

from nlcore import Batch, Transition, Utilizer


@attrs.define
class Forward(Utilizer):
    """-ln (p @ T)_y: the network's clean posterior, passed through T, must explain the noisy label.

    It is computed in log space, where the released codes add 1e-12 inside the log.
    """

    paper = "Patrini, Rozza, Menon, Nock and Qu, CVPR 2017"
    reads = "column"

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        return -transition.log_likelihood(logits, batch).mean()
