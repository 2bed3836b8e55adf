"""How many of the labels that a model disagrees with are wrong, and how many are the model's own errors.

The labels' likelihood fixes only p @ T, and is content with the least noise that explains them. Two assumptions
can each show more: the surest predictions are right, and classes that form clusters do not overlap.
"""

import math

import attrs
import torch
from torch import Tensor
from torch.nn.functional import normalize

from nlcore.panel.judge import Blend, Reading, posterior_of, sureness_bands, wrong_share
from nlcore.panel.members import discriminant

_DISTRUST = 1.25  # errors that a mixture makes, for each point of agreement with the labels that it loses
_MOST_SHARPENING = 64.0
_HALVINGS, _EM_STEPS, _MIXTURE_STEPS = 7, 4, 3


@attrs.frozen(eq=False)
class Split:
    blend: Blend
    matrix: Tensor
    rate: float
    least_rate: float
    """The share of wrong labels that would explain the labels as well, were the rest overlap."""


def split(scores: Tensor, labels: Tensor, reading: Reading, points: Tensor | None, wary: bool) -> Split:
    """p is made surer, and T follows it, until as many labels are wrong as the assumptions show.

    `points` are held-out scores that are linear in the features.
    """
    logits, given = reading.blend(scores), reading.blend.offsets
    least = reading.least_rate
    clustered = 0 if points is None else clustered_rate(points, logits, labels)
    wanted, varying = max(least, anchored_rate(logits, labels, wary), clustered), logits - given
    first = _matrix(posterior_of(logits, reading.evidence).lerp(logits.softmax(1), 0.5), labels, reading.even)

    def followed(factor: float) -> Split:
        # Under uneven mistakes the offsets hold the labellers' liking for some classes, which belongs to T.
        offsets, matrix, shares = factor * given if reading.even else given, first, logits.softmax(1).mean(0)
        for _ in range(_EM_STEPS):
            matrix, p = _with_rate(matrix, shares, wanted), (factor * varying + offsets).softmax(1)
            posterior = normalize(p * matrix.T[labels], p=1, eps=1e-30)
            matrix, shares = _matrix(posterior, labels, reading.even), posterior.mean(0)
            if not reading.even:
                offsets = offsets + ((posterior - p).sum(0) / ((p * (1 - p)).sum(0) + 1)).clamp(-1, 1)
        rate = wrong_share(posterior, labels)
        return Split(Blend(factor * reading.blend.weights, offsets), matrix, rate, min(least, rate))

    best, low, high = followed(1), 0.0, math.log(_MOST_SHARPENING)
    for _ in range(_HALVINGS if best.rate < 0.99 * wanted else 0):
        middle = (low + high) / 2
        best = followed(math.exp(middle))
        low, high = (low, middle) if best.rate >= 0.99 * wanted else (middle, high)
    return best


def _matrix(posterior: Tensor, labels: Tensor, even: bool) -> Tensor:
    """Each class also has K imagined samples under symmetric noise, for the many pairs that are seldom seen."""
    classes, rate = posterior.shape[1], min(1 - 1e-6, max(1e-6, wrong_share(posterior, labels)))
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


def anchored_rate(logits: Tensor, labels: Tensor, wary: bool = False) -> float:
    """The mismatches of a prediction that is as sure as can be. Noise stays level there, and overlap dies out.

    Less sure predictions count too, until their mismatches rise. `wary` blames the model for a rise sooner.
    """
    differs, bands = (logits.argmax(1) != labels).float(), sureness_bands(logits)
    level, overlap = differs[bands == 0], 0.0
    for band in range(1, int(bands.max()) + 1):
        less_sure = differs[bands == band]
        if not len(less_sure) or 2 * len(level) >= len(labels):
            break
        both, trend = torch.cat([level, less_sure]), float(less_sure.mean() - level.mean())
        error = math.sqrt(both.var() * (1 / len(level) + 1 / len(less_sure)))
        if trend > (1 if wary else 2) * error:
            # A rise from the start is carried back, as far as it stands out from chance.
            overlap = trend * max(0, 1 - (2 * error / trend) ** 2) / 2 if band == 1 else 0
            break
        level = both
    rate = float(level.mean())
    # Where most of the level remains there is noise, and that correction would mostly add to the count's error.
    return min(float(differs.mean()), max(0, rate - overlap) if wary or 3 * overlap > rate else rate)


def clustered_rate(points: Tensor, logits: Tensor, labels: Tensor) -> float:
    """The rate under a Gaussian mixture, less what that loses to the logits in agreement with the labels."""
    p = logits.softmax(1)
    for _ in range(_MIXTURE_STEPS):
        slope, bias = discriminant(points, p)
        mixture = points @ slope + bias + p.sum(0).clamp_min(1e-9).log()
        p = mixture.softmax(1)
    for _ in range(5 * _EM_STEPS):
        p = posterior_of(mixture, _matrix(p, labels, False).T[labels])
    differs, mixture_differs = (
        float((each.argmax(1) != labels).float().mean()) for each in (logits, mixture)
    )
    return min(differs, wrong_share(p, labels) - _DISTRUST * max(0, mixture_differs - differs))
