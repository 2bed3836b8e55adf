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

    labels: Tensor
    _keeps_sparse: bool = attrs.field(default=False, kw_only=True)
    _weight: float = attrs.field(init=False, default=0)
    _means: Tensor | None = state()
    _weights: Tensor | None = state()

    def start_epoch(self, index: int, recording: bool) -> None:
        """It records only where something will read it."""
        self._weight = (index + 1) ** _RECENCY if recording else 0

    def covers(self, count: int) -> bool:
        """Whether each of the first so many samples has been predicted."""
        return self._weights is not None and bool(self._weights[:count].all())

    def predicted_ids(self) -> Tensor:
        assert self._weights is not None
        return self._weights.nonzero().squeeze(1)

    def record(self, ids: Tensor, logits: Tensor) -> None:
        if self._weight:
            self.add(ids, logits, self._weight)

    @torch.no_grad()
    def add(self, ids: Tensor, logits: Tensor, weight: Tensor | float) -> None:
        if self._means is None or self._weights is None:
            self._means = zero_logits(self.labels, logits.shape[1], sparse=self._keeps_sparse)
            self._weights = logits.new_zeros(len(self.labels))
        self._weights.index_add_(0, ids, weight * logits.new_ones(len(ids)))
        means, firsts = self._means[ids], torch.searchsorted(ids.sort().values, ids.contiguous())
        steps = (logits.log_softmax(1) - means) * (weight / self._weights[ids]).unsqueeze(1)
        # The rows of a sample that the batch holds twice each get both steps.
        self._means[ids] = means + torch.zeros_like(steps).index_add_(0, firsts, steps)[firsts]

    def mean_logits(self, count: int, num_classes: int) -> Tensor:
        """Of the first so many samples: the mean of ln p, which early, flat predictions blur less than that of p."""
        if self._means is None:
            return zero_logits(self.labels[:count], num_classes)
        return self.mean_of(torch.arange(count, device=self.labels.device))

    def mean_of(self, ids: Tensor) -> Tensor:
        assert self._means is not None
        return self._means.index_select(0, ids)

    def mean_or(self, otherwise: Tensor, rows: slice) -> Tensor:
        """A sample that no pass has predicted gets its row of `otherwise`."""
        if self._means is None or self._weights is None:
            return otherwise
        return torch.where(self._weights[rows].unsqueeze(1) > 0, self._means[rows], otherwise)
