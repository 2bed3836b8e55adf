"""Divides the samples, where an audit trains networks."""

import torch
from torch import Tensor

from nlcore.api import FEATURES, Samples
from nlcore.engine import seed_of
from nlcore.panel.sampling import MOST_CHANCE_COPIES, folds_of

FOLDS = 5


def groups_of(samples: Samples, copies: Tensor) -> Tensor:
    """Many equal rows are a common value of a few features, which a model should get to see."""
    if samples.kind.name != FEATURES:
        return copies
    return torch.where(
        copies.bincount()[copies] <= MOST_CHANCE_COPIES, copies + len(samples), torch.arange(len(samples))
    )


def assign(groups: Tensor, labels: Tensor, seed: int) -> Tensor:
    return folds_of(groups, labels, FOLDS, torch.Generator().manual_seed(seed_of(seed, "folds")))
