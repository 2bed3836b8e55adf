"""A confidence interval for a share, from a random sample and a model's predictions about all samples.

This is prediction-powered inference (Angelopoulos et al., 2023) with fitted weights, which survey sampling calls the
regression estimator. It is unbiased however poor the predictions are, and the better they are, the narrower.
"""

import math

import torch
from torch import Tensor

_Z = 1.959964  # 95%


def share_interval(outcomes: Tensor, rows: Tensor, covariates: Tensor) -> tuple[float, float]:
    """`outcomes` are true or false for `rows`, a random sample of all. `covariates` are (N, C), and C may be 0."""
    count, checked, y = len(covariates), len(rows), outcomes.double()
    if checked == count:
        return float(y.mean()), float(y.mean())
    x = covariates[rows].double()
    centred, deviations = x - x.mean(0), y - y.mean()
    # A covariate that hardly varies among the checked samples says nothing of its weight, which the ridge holds at 0.
    weights = torch.linalg.solve(centred.T @ centred + torch.eye(x.shape[1]), centred.T @ deviations)
    share = float(y.mean() + (covariates.double().mean(0) - x.mean(0)) @ weights)
    # One pseudo-miss, since a good model may get every checked sample right by luck.
    unexplained = ((deviations - centred @ weights).square().sum() + 1) / (deviations.square().sum() + 1)
    unexplained *= (checked - 1) / (checked - 1 - x.shape[1])
    effective = checked / min(1.0, float(unexplained)) / (1 - checked / count)
    low, high = _wilson(min(1.0, max(0.0, share)), effective)
    # The checked samples are certain.
    least = float(y.sum()) / count
    most = least + 1 - checked / count
    return min(max(low, least), most), max(min(high, most), least)


def _wilson(share: float, count: float) -> tuple[float, float]:
    centre = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    radius = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
    return centre - radius, centre + radius
