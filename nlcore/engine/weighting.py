"""`--class-weight`, and the samples' own weights."""

import json
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from nlcore.api import UsageError, suggestion
from nlcore.io import Names

BALANCED = "balanced"


def named_weights(setting: str, classes: Sequence[str]) -> Tensor:
    """(K,), from `cat=2,dog=0.5` or a JSON object. Any other class has 1."""
    try:
        pairs = (pair.rpartition("=")[::2] for pair in setting.split(","))
        given = {
            name.strip(): float(value)
            for name, value in (json.loads(setting).items() if setting[0] == "{" else pairs)
        }
    except (ValueError, TypeError):
        raise UsageError(
            f"--class-weight cannot be '{setting}'. Give {BALANCED}, or as in yes=10,no=1."
        ) from None
    weights, known = torch.ones(len(classes)), Names(classes)
    for name, weight in given.items():
        if (position := known.find(name)) is None:
            raise UsageError(f"--class-weight names '{name}', which is no class. {suggestion(name, classes)}")
        if not 0 <= weight < math.inf:
            raise UsageError(f"The weight of the class '{name}' is {weight:g}. Give a number from 0 up.")
        weights[position] = weight
    if not weights.any():
        raise UsageError("--class-weight is zero for every class. Give some a weight.")
    return weights


def drawn_by_weight(ids: Tensor, weights: Tensor) -> Tensor:
    """As many ids, each about as often as its weight says. Any loss is so weighted, without knowing of it.

    It is systematic resampling, so a count is off by less than one. The weights are on the CPU.
    """
    ends = weights.double().cumsum(0)
    if not ends[-1]:
        return ids
    points = (torch.arange(len(ids)) + torch.rand((), dtype=ends.dtype)) * (ends[-1] / len(ids))
    return ids[torch.searchsorted(ends, points, right=True).clamp_max(len(ids) - 1).to(ids.device)]
