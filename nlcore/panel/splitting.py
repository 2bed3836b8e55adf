"""How many of the labels that a model disagrees with are wrong, and how many are the model's own errors.

The labels' likelihood fixes only p @ T, and is content with the least noise that explains them. Two assumptions
can each show more: the surest predictions are right, and classes that form clusters do not overlap.
"""

import math

import attrs
import torch
from torch import Tensor

from nlcore.panel.judge import Reading, margins, posterior_of
from nlcore.panel.members import discriminant

_SUREST = 0.25
_MOST_SHARPENING = 64.0
_HALVINGS, _EM_STEPS, _MIXTURE_STEPS = 7, 4, 3


@attrs.frozen(eq=False)
class Split:
    sharpening: float
    """The factor on the reading's logits."""
    matrix: Tensor
    rate: float
    least_rate: float
    """The share of wrong labels that would explain the labels as well, were the rest overlap."""


def split(logits: Tensor, labels: Tensor, reading: Reading, points: Tensor | None = None) -> Split:
    """p is made surer, and T follows it, until as many labels are wrong as the assumptions show.

    `points` are held-out scores that are linear in the features.
    """
    least = _wrong(posterior_of(logits, reading.evidence), labels)
    wanted = max(least, anchored_rate(logits, labels), 0 if points is None else clustered_rate(points, logits, labels))
    matrix, low, high = _matrix(logits.softmax(1), labels, reading.even), 0.0, math.log(_MOST_SHARPENING)

    def followed(factor: float) -> tuple[Tensor, float]:
        fitted = _with_rate(matrix, logits.softmax(1).mean(0), wanted)
        for _ in range(_EM_STEPS):
            posterior = posterior_of(factor * logits, fitted.T[labels])
            fitted = _with_rate(_matrix(posterior, labels, reading.even), posterior.mean(0), wanted)
        return fitted, _wrong(posterior, labels)

    if followed(1)[1] >= 0.99 * wanted:
        high = 0
    for _ in range(_HALVINGS if high else 0):
        middle = (low + high) / 2
        low, high = (low, middle) if followed(math.exp(middle))[1] >= 0.99 * wanted else (middle, high)
    matrix, rate = followed(math.exp(high))
    return Split(math.exp(high), matrix, rate, min(least, rate))


def _wrong(posterior: Tensor, labels: Tensor) -> float:
    return 1 - float(posterior.gather(1, labels.unsqueeze(1)).mean())


def _matrix(posterior: Tensor, labels: Tensor, even: bool) -> Tensor:
    """Each class also has K imagined samples under symmetric noise, for the many pairs that are seldom seen."""
    classes, rate = posterior.shape[1], min(1 - 1e-6, max(1e-6, _wrong(posterior, labels)))
    symmetric = torch.full((classes, classes), rate / (classes - 1)).fill_diagonal_(1 - rate)
    if even:
        return symmetric
    counts = (classes * symmetric).index_add_(0, labels, posterior).T
    return counts / counts.sum(1, keepdim=True)


def _with_rate(matrix: Tensor, shares: Tensor, rate: float) -> Tensor:
    """The same mistakes, with their odds scaled towards that rate."""
    now = min(1 - 1e-6, max(1e-9, 1 - float(shares @ matrix.diagonal())))
    factor = max(1e-9, rate) / max(1e-6, 1 - rate) * (1 - now) / now
    scaled = (factor * matrix).diagonal_scatter(matrix.diagonal())
    return scaled / scaled.sum(1, keepdim=True)


def anchored_rate(logits: Tensor, labels: Tensor) -> float:
    """How often the labels differ from each class's surest predictions."""
    guesses = logits.argmax(1)
    order = margins(logits).argsort(descending=True, stable=True)
    order = order[guesses[order].argsort(stable=True)]
    sizes = guesses.bincount()
    surest = order.argsort() - (sizes.cumsum(0) - sizes)[guesses] < _SUREST * sizes[guesses]
    differs = (guesses != labels).float()
    return float(min(differs[surest].mean(), differs.mean()))


def clustered_rate(points: Tensor, logits: Tensor, labels: Tensor) -> float:
    """The rate under a Gaussian mixture, less what that loses to the logits in agreement with the labels."""
    p = logits.softmax(1)
    for _ in range(_MIXTURE_STEPS):
        slope, bias = discriminant(points, p)
        mixture = points @ slope + bias + p.sum(0).clamp_min(1e-9).log()
        p = mixture.softmax(1)
    for _ in range(_EM_STEPS):
        p = posterior_of(mixture, _matrix(p, labels, False).T[labels])
    differs, mixture_differs = (float((each.argmax(1) != labels).float().mean()) for each in (logits, mixture))
    return min(differs, _wrong(p, labels) - EXCESS * max(0, mixture_differs - differs))
EXCESS=2
