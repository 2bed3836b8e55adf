import attrs
from torch import Tensor

from nlcore import Batch, Strategy


@attrs.define
class Standard(Strategy):
    """One network, trained on its utilizer's loss."""

    def loss(self, batch: Batch) -> Tensor:
        (learner,) = self.learners
        return learner.loss(batch, learner.network(batch.inputs))
