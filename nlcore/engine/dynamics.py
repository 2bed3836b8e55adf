"""Training dynamics: the running mean of each sample's predictions, taken from the training passes themselves."""

import attrs
import torch
from torch import Tensor

from nlcore.api import state, zero_logits

_RECENCY = 3
"""An epoch counts by this power of its number, so the mean lags by a fifth of the run so far, however long that is."""


@attrs.define(eq=False)
class Dynamics:
    """A network learns the right labels first, so the mean still shows wrong ones that it has since memorised."""

    _labels: Tensor
    _num_classes: int
    _weight: float = attrs.field(init=False, default=0)
    _means: Tensor | None = state()
    _weights: Tensor | None = state()

    def start_epoch(self, index: int, recording: bool) -> None:
        """It records only where something will read it."""
        self._weight = (index + 1) ** _RECENCY if recording else 0

    def covers(self, count: int) -> bool:
        """Whether each of the first so many samples has been predicted."""
        return self._weights is not None and bool(self._weights[:count].all())

    @torch.no_grad()
    def record(self, ids: Tensor, logits: Tensor) -> None:
        if not self._weight:
            return
        if self._means is None or self._weights is None:
            self._means = zero_logits(self._labels, self._num_classes)
            self._weights = logits.new_zeros(len(self._labels))
        self._weights.index_add_(0, ids, logits.new_ones(len(ids)), alpha=self._weight)
        means, firsts = self._means[ids], torch.searchsorted(ids.sort().values, ids.contiguous())
        steps = (logits.log_softmax(1) - means) * (self._weight / self._weights[ids]).unsqueeze(1)
        # The rows of a sample that the batch holds twice each get both steps.
        self._means[ids] = means + torch.zeros_like(steps).index_add_(0, firsts, steps)[firsts]

    def mean_logits(self, count: int) -> Tensor:
        """Of the first so many samples: the mean of ln p, which early, flat predictions blur less than that of p."""
        if self._means is None:
            return zero_logits(self._labels[:count], self._num_classes)
        return self._means.index_select(0, torch.arange(count, device=self._labels.device))

    def mean_or(self, otherwise: Tensor, rows: slice) -> Tensor:
        """A sample that no pass has predicted gets its row of `otherwise`."""
        if self._means is None or self._weights is None:
            return otherwise
        return torch.where(self._weights[rows].unsqueeze(1) > 0, self._means[rows], otherwise)
