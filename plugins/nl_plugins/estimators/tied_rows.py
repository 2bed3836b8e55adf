"""A T(x) for many classes, which is never built as (B, K, K) unless someone asks for its `matrix`."""

import attrs
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from nlcore import Transition


@attrs.frozen(eq=False)
class _Factors:
    base: Tensor
    """(K, K)"""
    scales: Tensor
    """(B, K): of the columns."""
    row_sums: Tensor
    """(B, K), after the scaling."""
    trust: Tensor
    """(B, K): each row's share. The rest of it is the identity's."""


class TiedRows(Transition):
    """T(x)[k, j] is proportional to base[k, j] exp(shifts[j]), so all rows share the K shifts of a sample."""

    __slots__ = ("_factors",)
    _factors: _Factors

    def __init__(self, base: Tensor, shifts: Tensor) -> None:
        scales = shifts.softmax(1)
        factors = _Factors(base, scales, (scales @ base.T).clamp_min(1e-30), torch.ones_like(scales))
        object.__setattr__(self, "_factors", factors)

    def _with(self, **changes: Tensor) -> "TiedRows":
        changed = object.__new__(TiedRows)
        object.__setattr__(changed, "_factors", attrs.evolve(self._factors, **changes))
        return changed

    def trusting(self, trust: Tensor) -> "TiedRows":
        return self._with(trust=trust)

    def detach(self) -> "TiedRows":
        return self._with(scales=self._factors.scales.detach(), row_sums=self._factors.row_sums.detach())

    @property
    def per_sample(self) -> bool:
        return True

    @property
    def requires_grad(self) -> bool:
        return self._factors.scales.requires_grad

    @property
    def matrix(self) -> Tensor:
        own = self._factors
        learned = own.base * own.scales.unsqueeze(1) * (own.trust / own.row_sums).unsqueeze(2)
        return learned + (1 - own.trust).diag_embed()

    def row(self, clean: Tensor) -> Tensor:
        own, places = self._factors, clean.unsqueeze(1)
        learned = own.base[clean] * own.scales / own.row_sums.gather(1, places)
        return one_hot(clean, len(own.base)).float().lerp(learned, own.trust.gather(1, places))

    def column(self, labels: Tensor) -> Tensor:
        own = self._factors
        learned = own.base.T[labels] * own.scales.gather(1, labels.unsqueeze(1)) / own.row_sums
        return one_hot(labels, len(own.base)).float().lerp(learned, own.trust)

    def weighted_sum(self, p: Tensor) -> Tensor:
        own = self._factors
        return (
            own.base * ((p * own.trust / own.row_sums).T @ own.scales) + (p * (1 - own.trust)).sum(0).diag()
        )
