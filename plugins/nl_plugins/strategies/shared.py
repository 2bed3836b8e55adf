"""Small formulas that several strategies use."""

import math

import torch
from torch import Tensor


def class_shares(labels: Tensor, num_classes: int) -> Tensor:
    return labels.bincount(minlength=num_classes) / len(labels)


def prior_penalty(logits: Tensor, prior: Tensor) -> Tensor:
    """KL(prior || the batch's mean prediction), which keeps self-labelling from collapsing to few classes."""
    log_mean = logits.log_softmax(1).logsumexp(0) - math.log(len(logits))
    return (torch.xlogy(prior, prior) - prior * log_mean).sum()
