"""Held-out labels weigh the members' scores, and say how many labels are wrong."""

from collections.abc import Sequence
from typing import Any

import attrs
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import one_hot

SURE_MARGIN = 8.0
"""Between a typical sample's two largest logits, once classes are taken as clusters."""
_MOST_SCORES, _FEWEST_SAMPLES = 2**17, 2000
_STANDARD_ERRORS = 2
_CHANCE_GAIN = 2.0  # in log-likelihood, from one more parameter


@attrs.frozen(eq=False)
class Blend:
    """Logits as a weighted sum of the models' scores, plus an offset for each class."""

    weights: Tensor
    offsets: Tensor

    def __call__(self, scores: Tensor | Sequence[Tensor]) -> Tensor:
        if isinstance(scores, Tensor):
            return torch.as_tensor(torch.tensordot(self.weights, scores, 1) + self.offsets)
        return sum((weight * each for weight, each in zip(self.weights, scores, strict=True)), self.offsets)

    def sharpened(self, factor: float) -> "Blend":
        return Blend(factor * self.weights, factor * self.offsets)


@attrs.frozen(eq=False)
class Reading:
    """One way to split the labels' distribution into p and T."""

    blend: Blend
    evidence: Tensor
    """(N, K): each label's column of T, as the other samples give it."""
    likelihood: Tensor
    """(N,): ln (p @ T) at each label."""
    even: bool
    """Whether all mistakes are equally likely."""
    least_rate: float
    """The least share of wrong labels that is about as likely as any."""


def margins(scores: Tensor) -> Tensor:
    top = scores.topk(2).values
    return top[..., 0] - top[..., 1]


def ahead(own: Tensor, other: Tensor, standard_errors: float = _STANDARD_ERRORS) -> bool:
    """Whether these figures, one for each sample, are higher by more than chance."""
    gains = own.double() - other.double()
    return bool(gains.mean() > standard_errors * gains.std() / len(gains) ** 0.5)


def counted_evidence(p: Tensor, labels: Tensor) -> Tensor:
    """(N, K): each label's column of T, counted over the other samples, whose classes are `p`.

    Each class also has K imagined samples under symmetric noise, for the many pairs that are seldom seen.
    """
    classes = p.shape[1]
    counts = p.new_zeros(classes, classes).index_add_(0, labels, p)
    rate = 1 - (counts.trace() + 1) / (len(p) + 1.2)
    counts += torch.full_like(counts, classes / (classes - 1)).fill_diagonal_(0) * rate
    counts.diagonal().add_(classes * (1 - rate))
    return (counts[labels] - p).clamp_min(1e-12) / (counts.sum(0) - p)


def posterior_of(logits: Tensor, evidence: Tensor) -> Tensor:
    return (logits + evidence.clamp_min(1e-12).log()).softmax(-1)


def wrong_share(posterior: Tensor, labels: Tensor) -> float:
    return 1 - float(posterior.gather(1, labels.unsqueeze(1)).mean())


def read(scores: Tensor, labels: Tensor) -> Reading:
    """For (M, N, K) scores. Mistakes are taken to be even, unless the labels show otherwise."""
    even = _likeliest(scores, labels, torch.full_like(scores[0], 1 / scores.shape[2]), None)
    reading = even
    logits = sure(even.blend, scores)(scores)
    for _ in range(2):
        evidence = reading.evidence if reading is not even else counted_evidence(logits.softmax(1), labels)
        for _ in range(5):
            evidence = counted_evidence(posterior_of(logits, evidence), labels)
        reading = _likeliest(scores, labels, evidence, even.blend if reading is even else reading.blend)
        logits = reading.blend(scores)
    if ahead(reading.likelihood, even.likelihood):
        return reading
    return (
        attrs.evolve(reading, least_rate=min(reading.least_rate, even.least_rate))
        if _uneven(logits, labels)
        else even
    )


def needing_noise(reading: Reading, scores: Tensor, labels: Tensor) -> Reading:
    """Its least rate is 0 if clean labels under an unsure p are about as likely, as they are for weak models."""
    clean = _likeliest(scores, labels, one_hot(labels, scores.shape[2]).float(), None)
    return (
        reading
        if (reading.likelihood - clean.likelihood).sum() > _CHANCE_GAIN
        else attrs.evolve(reading, least_rate=0)
    )


def sureness_bands(logits: Tensor) -> Tensor:
    """(N,): 0 for each class's surest predictions, 1 for as many next to those, and so on."""
    guesses = logits.argmax(1)
    order = margins(logits).argsort(descending=True, stable=True)
    order, sizes = order[guesses[order].argsort(stable=True)], guesses.bincount()
    share = min(0.25, 10 / len(logits) ** 0.5)  # a smaller one has fewer errors, but is harder to count
    bands: Tensor = (order.argsort() - (sizes.cumsum(0) - sizes)[guesses]) // (share * sizes[guesses])
    return bands


def _uneven(logits: Tensor, labels: Tensor) -> bool:
    """Pearson's test on the surest predictions' mismatches. By likelihood, an unsure p can stand in for them."""
    classes, surest = logits.shape[1], sureness_bands(logits) == 0
    pairs = logits.argmax(1)[surest] * classes + labels[surest]
    counts = pairs.bincount(minlength=classes**2).view(classes, classes).double()
    expected = (
        counts.sum(1, keepdim=True).expand_as(counts) * (1 - counts.trace() / counts.sum()) / (classes - 1)
    )
    cells = (expected > 0).fill_diagonal_(False)
    gaps = (counts - expected)[cells].square() / expected[cells]
    return bool(gaps.sum() - len(gaps) > 3 * (2 + 1 / expected[cells]).sum().sqrt())


def sure(blend: Blend, scores: Tensor) -> Blend:
    return blend.sharpened(max(1, SURE_MARGIN / max(1e-3, float(margins(blend(scores)).median()))))


def _likeliest(scores: Tensor, labels: Tensor, noisiest: Tensor, start: Blend | None) -> Reading:
    """The blend, and the point between no noise and this evidence, under which the labels are likeliest.

    It starts sure. Among separate clusters an unsure p with less noise is just as likely, and must not win.
    """
    (members, count, classes), own = scores.shape, one_hot(labels, scores.shape[2]).float()
    prior = ((own.sum(0) + 0.5) / count).log()
    rows = slice(max(_FEWEST_SAMPLES, _MOST_SCORES // classes))
    units = SURE_MARGIN / members / margins(scores[:, rows]).mean(1).clamp_min(1e-3)
    some = (scores[:, rows] - scores[:, rows].mean(2, keepdim=True)).double() * units.view(-1, 1, 1)
    clean, change = own[rows].double(), (noisiest[rows] - own[rows]).double()
    # These scale each parameter to about the same curvature.
    stride, notch = (clean.mean(0) + 1 / len(clean)).rsqrt(), 0.3

    def objective(flat: Any) -> tuple[float, Any]:
        weights, shifts, share = torch.from_numpy(flat).split([members, classes, 1])
        shifts = shifts * stride
        p = (torch.tensordot(weights, some, 1) + prior + shifts).softmax(1)
        joint = p * (clean + notch * share * change)
        likelihood = joint.sum(1, keepdim=True) + 1e-12
        pull = p - joint / likelihood
        loss = shifts.square().sum() / 4 + weights.square().sum() / 2 - likelihood.log().sum()
        slopes = some.flatten(1) @ pull.flatten() + weights, (pull.sum(0) + shifts / 2) * stride
        by_share = -notch * (p * change / likelihood).sum().view(1)
        return float(loss) / len(p), torch.cat([*slopes, by_share]).numpy() / len(p)

    if start is None:
        first = (
            [1.0] * members
            + [0.0] * classes
            + [min(0.9, 0.01 + float((some.sum(0).argmax(1) != labels[rows]).float().mean())) / notch]
        )
    else:
        first = [*(start.weights / units).tolist(), *((start.offsets - prior) / stride).tolist(), 1 / notch]
    most = 1 if start is None else min(1.5, 0.999 / float(-change.min().clamp_max(-1e-6)))
    bounds = [(0, None)] * members + [(None, None)] * classes + [(0.01 / count / notch, most / notch)]
    found = minimize(
        objective, first, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 40, "ftol": 1e-6}
    )
    weights, shifts, share = torch.from_numpy(found.x).float().split([members, classes, 1])
    blend, evidence = (
        Blend(units * weights, prior + shifts * stride.float()),
        own.lerp(noisiest, notch * share).clamp_min(1e-12),
    )
    joint = blend(scores).log_softmax(1) + evidence.log()
    return Reading(blend, evidence, joint.logsumexp(1), start is None, wrong_share(joint.softmax(1), labels))
