"""Ranks within groups, and margins."""

import torch
from torch import Tensor


def ranks_within(groups: Tensor, order: Tensor | None = None) -> Tensor:
    """Each sample's rank in its group, from 0. `order` lists the samples by rank; by default they rank as they come."""
    order = torch.arange(len(groups), device=groups.device) if order is None else order
    by_group, sizes = order[groups[order].argsort(stable=True)], groups.bincount()
    return by_group.argsort() - (sizes.cumsum(0) - sizes)[groups]


def margins(scores: Tensor) -> Tensor:
    """Each sample's largest score less its second largest."""
    top = scores.topk(2).values
    return top[..., 0] - top[..., 1]


def median_margin(logits: Tensor) -> float:
    """Never 0, so that a temperature can be set by it."""
    return max(1e-3, float(margins(logits).median()))
