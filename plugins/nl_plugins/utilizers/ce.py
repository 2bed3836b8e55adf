import attrs
from torch import Tensor
from torch.nn.functional import cross_entropy

from nlcore import Batch, Transition, Utilizer


@attrs.define
class CrossEntropy(Utilizer):
    """-ln p_y: trusts every label. The baseline for all the others."""

    reads = "nothing"

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        return cross_entropy(logits, batch.labels)
