"""Tells right labels from wrong ones by a mixture of two Gaussians over their losses."""

import torch
from torch import Tensor

_ITERATIONS = 10
_VARIANCE_FLOOR = 5e-4


def clean_probability(losses: Tensor) -> Tensor:
    """Each loss's posterior of the low component. Losses that are all alike count as clean."""
    lowest, highest = losses.aminmax()
    if highest - lowest < 1e-6:
        return torch.ones_like(losses)
    ordered, order = ((losses - lowest) / (highest - lowest)).sort(stable=True)
    x = ordered.unsqueeze(0)
    low = x < x.mean()
    posterior = torch.cat([low, ~low]).float()
    for _ in range(_ITERATIONS):
        sizes = posterior.sum(1, keepdim=True) + 1e-9
        means = (posterior * x).sum(1, keepdim=True) / sizes
        gaps = (x - means).square()
        variances = (posterior * gaps).sum(1, keepdim=True) / sizes + _VARIANCE_FLOOR
        posterior = (sizes.log() - (variances.log() + gaps / variances) / 2).softmax(0)
    # The wider Gaussian wins in both tails, yet a larger loss must never look cleaner than a smaller one.
    clean, below = posterior[means.argmin()], ordered <= means.min()
    clean = torch.where(below, clean[below].max(), clean).cummin(0).values
    return torch.empty_like(clean).scatter_(0, order, clean)
