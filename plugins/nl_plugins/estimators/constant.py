import attrs
from torch import Tensor

from nlcore import Batch, Estimator, Output, Transition, state


@attrs.define
class ConstantEstimator(Estimator):
    """Sets `matrix` once, before the main stage."""

    frozen = True
    matrix: Tensor = state()

    def transition(self, batch: Batch, output: Output) -> Transition:
        return Transition(self.matrix)
