"""Notices whole-number labels that measure something, such as an age or a count, and so call for regression."""

import re
from collections.abc import Iterator

import torch
from torch import Tensor

from nlcore.api import Data, labelled_rows

_MOST_GRADES = 10
"""Ratings of up to ten steps are commonly learned as classes."""
_MOST_ROWS, _MOST_VALUES = 20_000, 2**23


def quantity_warnings(data: Data, labels: Tensor) -> Iterator[str]:
    """`data` has the inputs that the model learns from: features, where a frozen backbone has made them."""
    if len(data.classes) <= _MOST_GRADES or not all(
        re.fullmatch(r"-?\d{1,15}", name) for name in data.classes
    ):
        return
    values = torch.tensor([*map(int, data.classes)])
    rows = labelled_rows(data)
    most = min(_MOST_ROWS, max(1, _MOST_VALUES // data.train.read(rows[:1]).numel()))
    rows = rows[:: 1 + len(rows) // most]
    ranks = values.argsort().argsort()[labels[rows]]
    if _follow_a_trend(data.train.read(rows).flatten(1), ranks):
        yield (
            f"The labels are {len(values):,} whole numbers from {values.min()} to {values.max()}, and the inputs "
            "change steadily with them, so they look like a quantity. nl takes each for a class, and a near miss for a "
            "wrong label. For a quantity, use regression, or group the values into a few classes."
        )


def _follow_a_trend(inputs: Tensor, ranks: Tensor) -> bool:
    """Whether a line through the labels' ranks explains most of what sets the classes' means apart.

    It is an analysis of variance with a linear contrast, summed over the standardised inputs. Classes that are numbered
    at random leave the line 1 / (K - 1) of the variance between them.
    """
    inputs = inputs.double()
    inputs = inputs[:, (inputs != inputs[0]).any(0)]
    _, classes, sizes = ranks.unique(return_inverse=True, return_counts=True)
    (samples, width), count = inputs.shape, len(sizes)
    if count <= _MOST_GRADES or samples <= count or not width:
        return False
    inputs = (inputs - inputs.mean(0)) / inputs.std(0)
    sums = inputs.new_zeros(count, width).index_add_(0, classes, inputs)
    between = (sums.square() / sizes.unsqueeze(1)).sum()
    line = classes - classes.double().mean()
    linear = (line @ inputs).square().sum() / line.square().sum()
    # What each degree of freedom would explain of inputs that have nothing to do with the labels.
    chance = (inputs.square().sum() - between) / (samples - count)
    is_significant = linear > chance * (1 + 10 * (2 / max(width, 1)) ** 0.5)
    return bool(is_significant and linear - chance > 0.5 * (between - (count - 1) * chance))
