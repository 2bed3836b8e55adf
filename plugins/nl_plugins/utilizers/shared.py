"""Small pieces that several losses use."""

import math

import torch
from torch import Tensor


def by_class_count(num_classes: int, at_ten: float, at_hundred: float) -> float:
    """Joins a paper's settings for 10 and 100 classes geometrically, and is constant beyond them."""
    return at_ten * math.pow(at_hundred / at_ten, min(1, max(0, math.log10(num_classes) - 1)))


def ramp(progress: float, start: float, end: float) -> float:
    """0 up to `start`, 1 from `end`, and linear between them."""
    return min(1, max(0, (progress - start) / (end - start)))


def bounded_losses(logits: Tensor, floor: float) -> Tensor:
    """(B, K): -ln(p + floor), for losses that would otherwise gain without limit as some p_k goes to 0."""
    return -(logits.softmax(1) + floor).log()


def prior_weight(labels: Tensor) -> float:
    """The default weight of a term that rewards being unlike the label prior pi.

    Such a term takes weight x pi_k off the evidence for class k. Up to a quarter, that is the published 2 on
    ten even classes. Much more, and a common class loses its own samples to a rare one.
    """
    return min(2.0, 0.25 * len(labels) / int(torch.bincount(labels).max()))
