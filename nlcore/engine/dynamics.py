"""Training dynamics: the running mean of each sample's predictions, taken from the training passes themselves."""

import attrs
import torch
from torch import Tensor

from nlcore.api import state


@attrs.define(eq=False)
class Dynamics:
    """A network learns the right labels first, so the mean still shows wrong ones that it has since memorised."""

    _count: int
    recording: bool = False
    """Only where the list of wrong labels will need it, since it holds N x K numbers."""
    _sums: Tensor | None = state()
    _passes: Tensor | None = state()

    @torch.no_grad()
    def record(self, ids: Tensor, logits: Tensor) -> None:
        if not self.recording:
            return
        if self._sums is None or self._passes is None:
            self._sums, self._passes = (
                logits.new_zeros(self._count, logits.shape[1]),
                logits.new_zeros(self._count),
            )
        self._sums.index_add_(0, ids, logits.log_softmax(1))
        self._passes.index_add_(0, ids, logits.new_ones(len(ids)))

    def mean_logits(self, rows: slice, final: Tensor) -> Tensor:
        """The mean of ln p, which early, flat predictions blur less than that of p.

        A sample that no pass has predicted keeps its `final` logits.
        """
        if self._sums is None or self._passes is None:
            return final
        passes = self._passes[rows].unsqueeze(1)
        return torch.where(passes > 0, self._sums[rows] / passes, final)
