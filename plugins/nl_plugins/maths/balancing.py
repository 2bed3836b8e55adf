"""Keeps self-training from growing a class that wrong labels favour."""

import torch
from torch import Tensor

from nlcore import Transition

_MOST_SHIFT, _BALANCING_STEPS, _ENOUGH_ROWS = 2, 12, 1000


def balancing(logits: Tensor, evidence: Tensor, labels: Tensor) -> Tensor:
    """(K,): shifts of the logits towards equal classes, if class-conditional noise could explain their sizes."""
    joint, shifts = Transition.bayes(logits, evidence), torch.zeros_like(logits[0])
    posterior = joint.softmax(1)
    mistaken = posterior.scatter(1, labels.unsqueeze(1), 0).mean(0)
    symmetric = len(evidence[:_ENOUGH_ROWS].unique()) <= 2  # such mistakes leave the sizes in no doubt
    if symmetric or ((posterior.mean(0) - 1 / len(shifts)).abs() > mistaken).any():
        return shifts
    for _ in range(_BALANCING_STEPS):
        shifts = (shifts - (len(shifts) * (joint + shifts).softmax(1).mean(0)).log()).clamp(
            -_MOST_SHIFT, _MOST_SHIFT
        )
    return shifts
