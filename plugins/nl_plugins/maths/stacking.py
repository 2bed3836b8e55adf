"""Fits the stacking weights together with the noise, by the likelihood p @ T of the noisy labels."""

from collections.abc import Sequence
from typing import Any

import attrs
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import cross_entropy

from nl_plugins.maths.columns import ClassColumns, Shortlists
from nl_plugins.maths.minimising import minimise
from nl_plugins.maths.ranks import margins, median_margin
from nlcore import Transition

CONFIDENT_MARGIN = 8.0
"""The gap between a typical sample's two largest logits, if classes are separate clusters."""
_SCORES_FOR_FIT, _FEWEST_SAMPLES = 2**17, 2000
"""The few stacking weights are fitted on this many scores of each member, or on this many samples if that is more."""
_STANDARD_ERRORS = 2  # the usual bar for a paired test
_CHANCE_GAIN = 2.0  # in log-likelihood, from one more parameter
_ALTERNATIONS, _EM_STEPS = 2, 5  # budgets: each EM step is a pass over N x K numbers
_MOST_LEVEL = 1.5  # a counted T understates the noise, so the fit may go somewhat beyond it
_MOST_STEPS = 40
_NOISE_STEP = 0.3
"""Scales the noise level for the optimiser, to about the curvature of the other parameters."""


@attrs.frozen(eq=False)
class Stacking:
    """Logits as a weighted sum of the members' scores, plus an offset for each class."""

    weights: Tensor
    offsets: Tensor

    def __call__(self, scores: Tensor | Sequence[Tensor], columns: ClassColumns | None = None) -> Tensor:
        offsets = columns.offsets(self.offsets) if columns else self.offsets
        if isinstance(scores, Tensor):
            return torch.as_tensor(torch.tensordot(self.weights, scores, 1) + offsets)
        return sum((weight * each for weight, each in zip(self.weights, scores, strict=True)), offsets)

    def sharpened(self, inverse_temperature: float) -> "Stacking":
        return Stacking(inverse_temperature * self.weights, inverse_temperature * self.offsets)


@attrs.frozen(eq=False)
class NoiseFit:
    """A maximum-likelihood split of the noisy labels' distribution into p and T."""

    stacking: Stacking
    columns: ClassColumns
    """The labels that it was fitted to."""
    evidence: Tensor
    """(N, K): each label's column of T, which the docs call L."""
    log_likelihood: Tensor
    """(N,): ln (p @ T) at each label."""
    symmetric: bool
    """Whether all mistakes are equally likely. Otherwise T is class-conditional."""
    least_rate: float
    """The noise rate that this fit finds. Assumptions may show more, so it is the least."""


def significantly_higher(own: Tensor, other: Tensor) -> bool:
    """A paired, one-sided test on two figures for each sample."""
    gains = own.double() - other.double()
    return bool(gains.mean() > _STANDARD_ERRORS * gains.std() / len(gains) ** 0.5)


def counted_evidence(p: Tensor, columns: ClassColumns) -> Tensor:
    """(N, K): each label's column of T, counted from the soft classes `p` of all other samples.

    Each class also has K pseudo-counts under symmetric noise, for the many pairs that are seldom seen.
    """
    classes, agreeing = columns.num_classes, float(p.gather(1, columns.places.unsqueeze(1)).sum())
    rate = 1 - (agreeing + 1) / (len(p) + 1.2)  # never 0 or 1
    return columns.label_shares(p, classes * (1 - rate), classes * rate / (classes - 1))


def posterior_of(logits: Tensor, evidence: Tensor) -> Tensor:
    return Transition.bayes(logits, evidence).softmax(-1)


def noise_rate_of(posterior: Tensor, labels: Tensor) -> float:
    """The posterior's mean chance that a label is wrong."""
    return 1 - float(posterior.gather(1, labels.unsqueeze(1)).mean())


def fit_stacking(scores: Tensor, columns: ClassColumns, may_be_symmetric: bool = True) -> NoiseFit:
    """From (M, N, K) out-of-fold scores of samples in random order. T is symmetric unless the labels show otherwise."""
    uniform = torch.full_like(scores[0], 1 / columns.num_classes)
    symmetric = _maximise_likelihood(scores, columns, uniform, None)
    # A class-conditional T and the weights are fitted in turn, starting from confident predictions.
    logits = sharpened_to_margin(symmetric.stacking, scores, columns)(scores, columns)
    evidence, conditional = counted_evidence(logits.softmax(1), columns), symmetric
    for _ in range(_ALTERNATIONS):
        for _ in range(_EM_STEPS):
            evidence = counted_evidence(posterior_of(logits, evidence), columns)
        conditional = _maximise_likelihood(scores, columns, evidence, conditional.stacking)
        evidence, logits = conditional.evidence, conditional.stacking(scores, columns)
    if not may_be_symmetric or significantly_higher(conditional.log_likelihood, symmetric.log_likelihood):
        return conditional
    # The likelihood alone can miss class-conditional noise, since a softer p can imitate it.
    confident = margin_bands(logits, columns) == 0
    if rejects_symmetry(columns.guesses(logits)[confident], columns.labels[confident], columns.num_classes):
        return attrs.evolve(conditional, least_rate=min(conditional.least_rate, symmetric.least_rate))
    return symmetric


def zero_rate_if_insignificant(fit: NoiseFit, scores: Tensor) -> NoiseFit:
    """The fit, with a least rate of 0 if T = I and a softer p are about as likely, as they are for weak models."""
    clean = _maximise_likelihood(scores, fit.columns, fit.columns.one_hots(), None)
    needs_noise = (fit.log_likelihood - clean.log_likelihood).sum() > _CHANCE_GAIN
    return fit if needs_noise else attrs.evolve(fit, least_rate=0)


def margin_bands(logits: Tensor, columns: ClassColumns) -> Tensor:
    """(N,): within each predicted class, 0 for the samples with the largest margins, 1 for as many next, and so on.

    Equal margins, which trees and repeated rows give, share a band. With shortlists all classes rank together, as
    a class's few best predictions may still be unsure.
    """
    predicted = (
        torch.zeros_like(columns.labels) if isinstance(columns, Shortlists) else columns.guesses(logits)
    )
    levels = (-margins(columns.listed(logits))).unique(return_inverse=True)[1]
    keys = predicted * len(logits) + levels
    in_order = keys.sort().values
    rank_in_class = torch.searchsorted(in_order, keys) - torch.searchsorted(in_order, keys - levels)
    band_share = min(0.25, 10 / len(logits) ** 0.5)  # a smaller band has fewer errors, but is harder to count
    bands: Tensor = rank_in_class // (band_share * predicted.bincount()[predicted])
    return bands


def rejects_symmetry(guesses: Tensor, labels: Tensor, classes: int) -> bool:
    """Pearson's test, at three standard deviations, on the pairs of a guessed class and another label."""
    if not (differ := guesses != labels).any():
        return False
    pairs, counts = (guesses * classes + labels)[differ].unique(return_counts=True)
    expected = guesses.bincount() * differ.double().mean() / (classes - 1)  # in each cell of a row
    # Counts and expectations have one sum, so the cells that are empty need no term.
    chi_square = (counts.square() / expected[pairs // classes]).sum() - counts.sum()
    rows = expected[expected > 0]
    return bool(chi_square - (classes - 1) * len(rows) > 3 * ((classes - 1) * (2 + 1 / rows).sum()).sqrt())


def sharpened_to_margin(stacking: Stacking, scores: Tensor, columns: ClassColumns) -> Stacking:
    """Scaled up, never down, until the median margin is `CONFIDENT_MARGIN`."""
    margin = median_margin(columns.listed(stacking(scores, columns)))
    return stacking.sharpened(max(1, CONFIDENT_MARGIN / margin))


def _maximise_likelihood(
    scores: Tensor, columns: ClassColumns, noise_columns: Tensor, start: Stacking | None
) -> NoiseFit:
    """Bounded L-BFGS over the weights, the offsets and one noise level e, with a Gaussian prior on the first two.

    A label's evidence is (1 - e) * its one-hot row + e * its row of `noise_columns`. Without a `start`, the noise
    is symmetric, and the search begins at confident weights: among separate clusters a softer p with less noise is
    just as likely, and must not win. With shortlists, classes have too few rows here for an offset of their own.
    """
    members, count, width = scores.shape
    one_hots, fits_offsets = columns.one_hots(), not isinstance(columns, Shortlists)
    log_prior = ((columns.labels.bincount(minlength=columns.num_classes) + 0.5) / count).log()
    rows = slice(max(_FEWEST_SAMPLES, _SCORES_FOR_FIT // width))
    prior_logits = columns.offsets(log_prior, rows)
    # With all weights 1, each member adds an equal share of the confident margin.
    units = CONFIDENT_MARGIN / members / margins(scores[:, rows]).mean(1).clamp_min(1e-3)
    scaled = (scores[:, rows] - scores[:, rows].mean(2, keepdim=True)).double() * units.view(-1, 1, 1)
    noiseless, towards_noise = one_hots[rows].double(), (noise_columns[rows] - one_hots[rows]).double()
    # A rare class's offset has little curvature.
    offset_steps = (noiseless.mean(0) + 1 / len(noiseless)).rsqrt()

    def loss_and_gradient(flat: Any) -> tuple[float, Any]:
        weights, offsets, level = torch.from_numpy(flat).split([members, width, 1])
        offsets = offsets * offset_steps
        p = (torch.tensordot(weights, scaled, 1) + prior_logits + offsets).softmax(1)
        joint = p * (noiseless + _NOISE_STEP * level * towards_noise)
        likelihood = joint.sum(1, keepdim=True) + 1e-12
        loss = offsets.square().sum() / 4 + weights.square().sum() / 2 - likelihood.log().sum()
        by_logits = p - joint / likelihood
        by_weights = scaled.flatten(1) @ by_logits.flatten() + weights
        by_offsets = (by_logits.sum(0) + offsets / 2) * offset_steps
        by_level = -_NOISE_STEP * (p * towards_noise / likelihood).sum().view(1)
        return float(loss) / len(p), torch.cat([by_weights, by_offsets, by_level]).numpy() / len(p)

    if start is None:
        disagreement = float((scaled.sum(0).argmax(1) != columns.places[rows]).float().mean())
        first = [1.0] * members + [0.0] * width + [min(0.9, 0.01 + disagreement) / _NOISE_STEP]
        highest_level = 1.0
    else:
        offsets = (start.offsets - log_prior) / offset_steps if fits_offsets else torch.zeros(width)
        first = [*(start.weights / units).tolist(), *offsets.tolist(), 1 / _NOISE_STEP]
        # It may pass the counted T, as far as no evidence turns negative.
        highest_level = min(_MOST_LEVEL, 0.999 / float(-towards_noise.min().clamp_max(-1e-6)))
    levels = (0.01 / count / _NOISE_STEP, highest_level / _NOISE_STEP)
    bounds = [(0, None)] * members + [(None, None) if fits_offsets else (0, 0)] * width + [levels]
    options = {"maxiter": _MOST_STEPS, "ftol": 1e-6}
    found = minimize(loss_and_gradient, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    weights, offsets, level = torch.from_numpy(found.x).float().split([members, width, 1])
    stacking = Stacking(units * weights, log_prior + (offsets * offset_steps.float() if fits_offsets else 0))
    evidence = one_hots.lerp(noise_columns, _NOISE_STEP * level).clamp_min(1e-12)
    joint = Transition.bayes(stacking(scores, columns).log_softmax(1), evidence)
    rate = noise_rate_of(joint.softmax(1), columns.places)
    return NoiseFit(stacking, columns, evidence, joint.logsumexp(1), start is None, rate)


def fit_stacking_to_targets(scores: Tensor, targets: Tensor) -> Stacking:
    """The stacking of (M, N, K) out-of-fold scores with the least cross-entropy to these (N, K) soft targets."""
    some = slice(max(_FEWEST_SAMPLES, _SCORES_FOR_FIT // scores.shape[2]))
    scores, targets = scores[:, some] - scores[:, some].mean(2, keepdim=True), targets[some]
    units = 1 / scores.std((1, 2)).clamp_min(1e-6)
    roots, offsets = torch.full((len(scores),), len(scores) ** -0.5), (targets.mean(0) + 1e-6).log()

    def loss() -> Tensor:
        logits = Stacking(units * roots.square(), offsets)(scores)
        return cross_entropy(logits, targets) + (roots.square().sum() + offsets.var()) / len(targets)

    minimise(loss, roots, offsets)
    return Stacking(units * roots.square(), offsets)
