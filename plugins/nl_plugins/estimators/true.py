from collections.abc import Callable

import attrs
import torch
from torch import Tensor

from nlcore import Batch, Estimator, Output, Transition, UsageError


@attrs.define
class TrueTransition(Estimator):
    """The T or T(x) that made the noise. For human noise, it is counted from the clean labels.

    An oracle: it shows what a perfect estimator would reach, and results mark it as such.
    """

    tolerance = 0.05
    frozen = True
    _truth: Callable[[Tensor], Transition] | None = attrs.field(init=False, default=None)

    @property
    def per_sample(self) -> bool:
        return self._truth is not None and self._truth(torch.tensor([0])).per_sample

    def setup(self) -> None:
        self._truth = self.context.oracle_transition()
        if self._truth is None:
            raise UsageError(
                "The estimator true needs the true T, which this data does not give. "
                "Add --noise or --clean-column, or choose an estimator such as crossfit."
            )

    def transition(self, batch: Batch, output: Output) -> Transition:
        assert self._truth
        return self._truth(batch.ids)
