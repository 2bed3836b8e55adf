"""Small pieces that several losses use."""

import math

from torch import Tensor

PRIOR_WEIGHT_HELP = (
    "The final weight. By default 2 up to 10 classes, falling to 1 at 100, and at most 0.25 over the "
    "commonest label's share."
)
CAPPED_HELP = "Lower the default weight where classes are unequal, which the authors do not."


def by_class_count(num_classes: int, at_ten: float, at_hundred: float) -> float:
    """Joins a paper's settings for 10 and 100 classes geometrically, and is constant beyond them."""
    return at_ten * math.pow(at_hundred / at_ten, min(1, max(0, math.log10(num_classes) - 1)))


def commonest_share(labels: Tensor) -> float:
    return int(labels.bincount().max()) / len(labels)


def prior_weight(labels: Tensor, num_classes: int, capped: bool = True) -> float:
    """The default weight of a term that rewards being unlike the label prior pi: 2 on ten even classes.

    Such a term takes weight x pi_k off the evidence for class k; much more than a quarter, and a common class
    loses its samples to a rare one. A weight above 1 also rewards any confident prediction, right or not,
    and among many classes one then takes over.
    """
    return min(by_class_count(num_classes, 2, 1), 0.25 / commonest_share(labels) if capped else math.inf)
