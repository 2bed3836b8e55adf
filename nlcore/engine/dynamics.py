"""Training dynamics: the running mean of each sample's predictions, taken from the training passes themselves."""

import attrs
import torch
from torch import Tensor

from nlcore.api import state

_RECENCY = 3
"""An epoch counts by this power of its number, so the mean lags by a fifth of the run so far, however long that is."""


@attrs.define(eq=False)
class Dynamics:
    """A network learns the right labels first, so the mean still shows wrong ones that it has since memorised."""

    _count: int
    _weight: float = attrs.field(init=False, default=0)
    _sums: Tensor | None = state()
    _weights: Tensor | None = state()

    def start_epoch(self, index: int, recording: bool) -> None:
        """It records only where something will read it, since it holds N x K numbers."""
        self._weight = (index + 1) ** _RECENCY if recording else 0

    def covers(self, count: int) -> bool:
        """Whether each of the first so many samples has been predicted."""
        return self._weights is not None and bool(self._weights[:count].all())

    @torch.no_grad()
    def record(self, ids: Tensor, logits: Tensor) -> None:
        if not self._weight:
            return
        if self._sums is None or self._weights is None:
            self._sums = logits.new_zeros(self._count, logits.shape[1])
            self._weights = logits.new_zeros(self._count)
        self._sums.index_add_(0, ids, logits.log_softmax(1), alpha=self._weight)
        self._weights.index_add_(0, ids, logits.new_ones(len(ids)), alpha=self._weight)

    def mean_logits(self, rows: slice, otherwise: Tensor) -> Tensor:
        """The mean of ln p, which early, flat predictions blur less than that of p.

        A sample that no pass has predicted gets its row of `otherwise`.
        """
        if self._sums is None or self._weights is None:
            return otherwise
        weights = self._weights[rows].unsqueeze(1)
        return torch.where(weights > 0, self._sums[rows] / weights, otherwise)
