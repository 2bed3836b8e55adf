"""Standardises the columns, so that distances mean something."""

import torch
from torch import Tensor

from nl_plugins.maths.kernel import bandwidth_of, matern_kernel
from nl_plugins.maths.ridge import Component, best_penalty
from nlcore import FittedModel

_MOST_VALUES = 2**21  # from which the means and deviations are taken
_MOST_COMPARED = 400  # samples, on which the two scalings are tried
_SQUASH = 4  # standard deviations, beyond which a feature grows like its logarithm
_FEWEST_FOR_A_CODE = 10  # different values that the rest of its column has


class Scaling(FittedModel):
    """Each of the `coded` columns has a value that means "missing", which becomes a column of its own."""

    coded: Tensor
    codes: Tensor
    centre: Tensor
    spread: Tensor

    @property
    def training_values(self) -> str | None:
        count = len(self.codes)
        return (
            f"{count:,} extreme value(s) of features, taken as codes for a missing value" if count else None
        )

    def forward(self, inputs: Tensor) -> Tensor:
        scaled = (inputs - self.centre).div_(_SQUASH * self.spread).asinh_().mul_(_SQUASH)
        if not len(self.coded):
            return scaled
        missing = inputs[:, self.coded] == self.codes
        scaled[:, self.coded] *= ~missing
        return torch.cat([scaled, missing.to(scaled.dtype)], 1)


def fitted_scaling(inputs: Tensor, given: Tensor) -> Scaling:
    """Each column by its own standard deviation or, if kernel ridge then errs less, all by one, as pixels should be."""
    some = inputs[: max(2000, _MOST_VALUES // inputs.shape[1])].double()
    coded, codes = _codes(some)
    some[:, coded] = some[:, coded].masked_fill(some[:, coded] == codes, torch.nan)
    centre = some.nanmean(0)
    spread = (some - centre).square().nanmean(0).sqrt().float()
    shared = spread.square().mean().sqrt().clamp_min(1e-30)
    fixed = {"coded": coded, "codes": codes.float(), "centre": centre.float()}
    own = Scaling(spread=torch.where(spread > 0, spread, shared), **fixed)
    if spread.max() < 2 * spread.min():
        return own
    options = (own, Scaling(spread=shared.expand_as(spread), **fixed))
    return min(options, key=lambda scaling: _error(scaling(inputs[:_MOST_COMPARED]), given[:_MOST_COMPARED]))


def _codes(values: Tensor) -> tuple[Tensor, Tensor]:
    """Codes for a blank, such as -999: a repeated extreme that lies further from the rest than they span."""
    ends = torch.stack(values.aminmax(dim=0))
    at_ends = values == ends.unsqueeze(1)
    next_least = values.masked_fill(at_ends[0], torch.inf).amin(0)
    next_greatest = values.masked_fill(at_ends[1], -torch.inf).amax(0)
    gaps = torch.stack([next_least - ends[0], ends[1] - next_greatest])
    sides, columns = ((gaps > (ends[1] - ends[0]) / 2) & (at_ends.sum(1) > 1)).nonzero().T
    varied = torch.tensor(
        [len(values[:, column].unique()) > _FEWEST_FOR_A_CODE for column in columns], dtype=torch.bool
    )
    return columns[varied], ends[sides, columns][varied]


def _error(features: Tensor, given: Tensor) -> float:
    """The leave-one-out error of kernel ridge regression on these samples."""
    among = matern_kernel(features, features, bandwidth_of(features))
    spectrum, basis = torch.linalg.eigh(among - among.mean(0) - among.mean(1, keepdim=True) + among.mean())
    rotated, given = basis * spectrum.clamp_min(0).sqrt(), given - given.mean(0)
    return best_penalty([Component(rotated, given)], spectrum.clamp_min(0), rotated.T @ given, len(given))[1]
