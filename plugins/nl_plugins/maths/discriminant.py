"""Gaussian classes with one covariance."""

import torch
from torch import Tensor

_SHRINKAGE = 1e-3  # of the covariance, as a share of the mean variance: soft scores are nearly collinear


def discriminant(points: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
    """Linear discriminant analysis on soft targets: the weights and bias of each class's log-likelihood."""
    seen, sizes = p.sum(1, keepdim=True), p.sum(0)
    centre = (seen * points).sum(0) / seen.sum()
    points = points - centre
    means, scatter = points.T @ p / (sizes + 1e-3), points.T @ (seen * points)
    within = (scatter - means * sizes @ means.T).double() / seen.sum()
    within.diagonal().add_(_SHRINKAGE * scatter.diagonal().mean() / seen.sum() + 1e-10)
    slope = torch.linalg.solve(within, means.double()).float()
    return slope, -(means * slope).sum(0) / 2 - centre @ slope


def mixture_logits(points: Tensor, p: Tensor, steps: int) -> Tensor:
    """The class logits under a Gaussian mixture, after some steps of EM that start from `p`."""
    for _ in range(steps):
        weights, bias = discriminant(points, p)
        sizes = p.sum(0)
        logits = points @ weights + bias + sizes.clamp_min(1e-9).log()
        logits = logits.masked_fill(sizes < 1e-3, -1e4)  # an empty class has no mean
        p = logits.softmax(1)
    return logits
