"""Estimates the noise rate, and from it the final temperature of p and the final T.

The labels' likelihood fixes only p @ T, and is content with the least noise that explains them. Two assumptions can
each show more: the most confident predictions are right, and classes that form clusters do not overlap.
"""

import math
from functools import lru_cache

import attrs
import torch
from torch import Tensor

from nl_plugins.maths.columns import ClassColumns, Shortlists
from nl_plugins.maths.discriminant import mixture_logits
from nl_plugins.maths.stacking import (
    NoiseFit,
    Stacking,
    margin_bands,
    noise_rate_of,
    posterior_of,
    rejects_symmetry,
    zero_rate_if_insignificant,
)
from nl_plugins.maths.temperature import least_sharpening

_LEAST_GAIN = 4.0  # in log-likelihood, over all samples; a few weights gain less by chance
_SHORTLIST_BIAS = 0.05  # more than a sample's log-likelihood gains because its label is always listed
_MIXTURE_PENALTY = 1.25
"""Errors that a mixture makes, for each point of agreement with the labels that it loses."""
_MOST_FOR_EVIDENT = 10
"""Mistakes for each evident one. Labellers who err on hard samples also err on some easy ones, and models do not."""
_MOST_CLASSES_TO_DOUBT = 64
"""Among more, mistakes that followed the content could not pass for symmetric, and a mixture only adds its errors."""
_FEW_SAMPLES = 1600
"""Among fewer, the first band has too few mistakes to test symmetry. Among more, overlap fails a test on all bands."""
_MOST_SHARPENING, _BISECTIONS = 64.0, 7  # so the factor is found to within 3%
_NEAR_ENOUGH = 0.99  # of the target rate, which the posterior may only approach
_EM_STEPS, _MIXTURE_STEPS, _MIXTURE_T_STEPS = 4, 3, 20  # budgets: each is a pass over N x K numbers


@attrs.frozen(eq=False)
class Identified:
    """A p and a T whose posterior finds the estimated share of wrong labels."""

    stacking: Stacking
    matrix: Tensor
    rate: float
    least_rate: float
    """The noise rate that would explain the labels as well, if the other disagreements were overlap."""


def identify_noise(
    scores: Tensor, fit: NoiseFit, linear_scores: Tensor | None, conservative: bool = False
) -> Identified:
    """The noise rate is the largest of three estimates: by likelihood, by confident predictions, and by a mixture.

    `linear_scores` are (N, K) out-of-fold scores that are linear in the features; without them no mixture is fitted.
    `conservative` is for a model that is not the panel, which errs even where it is confident.
    """
    columns = fit.columns
    if not beats_class_prior(fit):
        return Identified(fit.stacking, torch.eye(columns.num_classes), 0, 0)
    if conservative:
        fit = zero_rate_if_insignificant(fit, scores)
    logits = fit.stacking(scores, columns)
    rate = max(fit.least_rate, confident_rate(logits, columns, conservative))
    if linear_scores is not None and not (fit.symmetric and columns.num_classes > _MOST_CLASSES_TO_DOUBT):
        rate = max(rate, mixture_rate(linear_scores, logits, columns, rate))
    found = _sharpened_to_rate(fit, logits, rate)
    if fit.symmetric and len(logits) < _FEW_SAMPLES and _mistakes_are_uneven(found, scores, columns):
        return _sharpened_to_rate(attrs.evolve(fit, symmetric=False), logits, rate)
    return found


def _mistakes_are_uneven(found: Identified, scores: Tensor, columns: ClassColumns) -> bool:
    """Whether the labels that the posterior would change reject a symmetric T."""
    posterior = posterior_of(found.stacking(scores, columns), columns.evidence(found.matrix))
    return rejects_symmetry(columns.guesses(posterior), columns.labels, columns.num_classes)


def beats_class_prior(fit: NoiseFit) -> bool:
    """Scores that say nothing would pass for a confident p under a T of equal rows."""
    labels = fit.columns.labels
    log_prior = ((labels.bincount() + 1e-3) / len(labels)).log()
    bias = _SHORTLIST_BIAS * len(labels) if isinstance(fit.columns, Shortlists) else 0
    return bool((fit.log_likelihood - log_prior[labels]).sum() >= _LEAST_GAIN + bias)


def _sharpened_to_rate(fit: NoiseFit, logits: Tensor, target: float) -> Identified:
    """Bisects for the inverse temperature at which the posterior has the target rate. T follows by EM."""
    first_offsets, columns = fit.stacking.offsets, fit.columns
    without_offsets = logits - columns.offsets(first_offsets)
    halfway = posterior_of(logits, fit.evidence).lerp(logits.softmax(1), 0.5)
    first_matrix = counted_matrix(halfway, columns, fit.symmetric)
    first_shares = columns.class_sums(logits.softmax(1)) / len(logits)

    @lru_cache(1)  # each holds a K x K matrix
    def fitted_at(inverse_temperature: float) -> Identified:
        # Under class-conditional noise the offsets hold the labellers' liking for some classes. That belongs to T, so
        # they are fitted anew, by Newton's steps.
        offsets = inverse_temperature * first_offsets if fit.symmetric else first_offsets
        matrix, class_shares = first_matrix, first_shares
        for _ in range(_EM_STEPS):
            sharpened = inverse_temperature * without_offsets + columns.offsets(offsets)
            posterior = posterior_of(
                sharpened, columns.evidence(_scaled_to_rate(matrix, class_shares, target))
            )
            matrix = counted_matrix(posterior, columns, fit.symmetric)
            class_shares = columns.class_sums(posterior) / len(logits)
            if not fit.symmetric:
                p = sharpened.softmax(1)
                step = columns.class_sums(posterior - p) / (columns.class_sums(p * (1 - p)) + 1)
                offsets = offsets + step.clamp(-1, 1)
        rate = noise_rate_of(posterior, columns.places)
        stacking = Stacking(inverse_temperature * fit.stacking.weights, offsets)
        return Identified(stacking, matrix, rate, min(fit.least_rate, rate))

    def suffices(inverse_temperature: float) -> bool:
        return fitted_at(inverse_temperature).rate >= _NEAR_ENOUGH * target

    return fitted_at(least_sharpening(suffices, _MOST_SHARPENING, _BISECTIONS))


def counted_matrix(posterior: Tensor, columns: ClassColumns, symmetric: bool) -> Tensor:
    """Each class also has K pseudo-counts under symmetric noise, for the many pairs that are seldom seen."""
    classes, rate = columns.num_classes, min(1 - 1e-6, max(1e-6, noise_rate_of(posterior, columns.places)))
    prior = torch.full((classes, classes), rate / (classes - 1)).fill_diagonal_(1 - rate)
    return prior if symmetric else columns.counted(posterior, prior=prior.mul_(classes))


def _scaled_to_rate(matrix: Tensor, class_shares: Tensor, rate: float) -> Tensor:
    """T with the same pattern of mistakes, whose odds are scaled towards that noise rate."""
    now = min(1 - 1e-6, max(1e-9, 1 - float(class_shares @ matrix.diagonal())))
    scaled = max(1e-9, rate) / max(1e-6, 1 - rate) * (1 - now) / now * matrix
    scaled.diagonal().copy_(matrix.diagonal())
    return scaled.div_(scaled.sum(1, keepdim=True))


def confident_rate(logits: Tensor, columns: ClassColumns, conservative: bool = False) -> float:
    """How often the most confident predictions disagree with their labels, as anchor points would.

    Noise stays level as the margin grows, and overlap dies out. So the next bands are pooled with the first, up to
    half the samples, until one disagrees significantly more: by two standard errors, or by one if `conservative`.
    """
    disagrees, bands = (columns.guesses(logits) != columns.labels).float(), margin_bands(logits, columns)
    pooled, overlap = disagrees[bands == 0], 0.0
    for band in range(1, int(bands.max()) + 1):
        next_band = disagrees[bands == band]
        if not len(next_band) or 2 * len(pooled) >= len(logits):
            break
        both, rise = torch.cat([pooled, next_band]), float(next_band.mean() - pooled.mean())
        standard_error = math.sqrt(both.var() * (1 / len(pooled) + 1 / len(next_band)))
        if rise > (1 if conservative else 2) * standard_error:
            # The first band has overlap too: the rise, shrunk by its error, is carried half a band back.
            if band == 1:
                overlap = rise * max(0, 1 - (2 * standard_error / rise) ** 2) / 2
            break
        pooled = both
    rate = float(pooled.mean())
    # Where overlap is a small part of the rate, subtracting it would mostly add variance.
    if conservative or 3 * overlap > rate:
        rate = max(0, rate - overlap)
    return min(float(disagrees.mean()), rate)


def mixture_rate(linear_scores: Tensor, logits: Tensor, columns: ClassColumns, evident: float) -> float:
    """The noise rate under a Gaussian mixture of the scores, less a penalty if it fits the labels worse than p.

    It is capped by a multiple of the `evident` rate, or of the mixture's own: p is unsure of a region where labellers
    often err, so its confident predictions show none of those mistakes.
    """
    mixture = mixture_logits(linear_scores, logits.softmax(1), _MIXTURE_STEPS)  # without the labels
    p, labels = mixture.softmax(1), columns.labels
    for _ in range(_MIXTURE_T_STEPS):  # EM for T, with the mixture fixed
        p = posterior_of(mixture, columns.evidence(counted_matrix(p, columns, False)))
    own_disagreement = float((logits.argmax(1) != labels).float().mean())
    mixture_disagreement = float((mixture.argmax(1) != labels).float().mean())
    penalty = _MIXTURE_PENALTY * max(0, mixture_disagreement - own_disagreement)
    cap = _MOST_FOR_EVIDENT * max(evident, confident_rate(mixture, columns))
    return min(own_disagreement, cap, noise_rate_of(p, labels) - penalty)
