"""p of the clean class, from models that did not train on the sample.

The labels' likelihood fixes only p @ T. What splits the two is that classes are clusters: models of the noisy
labels first say which class each sample most likely has, and are then fitted anew to those answers, from
which the labellers' habits are gone. Held-out labels weigh the two models, and say how sure p may be.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from nlcore.api import UsageError
from nlcore.engine.cluster_models import Discriminant, Neighbours
from nlcore.panel.stacking import CONFIDENT_MARGIN, Stacking, counted_evidence, margins

_FOLDS = 5
_ABSENT = -30.0  # ln p of a class that no sample is labelled with
_MOST_SCORES_FOR_BLEND = 2**17
_FEWEST_SAMPLES_FOR_BLEND = 2000
_BLEND_STEPS = 100
_STANDARD_ERRORS = 2

Model = Callable[[Tensor], Tensor]


@torch.no_grad()
def cross_fit(features: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    """(N, K): ln p. Only a few numbers that all samples share, the blend and T, have seen every label."""
    if features.ndim != 2 or len(features) != len(labels):
        raise UsageError(
            f"cross_fit needs one row of features for each of the {len(labels)} training samples, "
            f"not the shape {tuple(features.shape)}."
        )
    if not features.isfinite().all():
        raise UsageError("cross_fit was given features that are not finite. Lower --lr, or use fp32.")
    present, among_present = labels.unique(return_inverse=True)
    logits = torch.full((len(labels), num_classes), _ABSENT, device=labels.device)
    enough = len(present) > 1 and len(labels) >= _FOLDS
    logits[:, present] = _log_p(features.float(), among_present) if enough else 0
    return logits.log_softmax(1)


def _log_p(features: Tensor, labels: Tensor) -> Tensor:
    """Every class has a sample."""
    given, features = one_hot(labels).float(), features - features.mean(0)
    models = (Discriminant(features), Neighbours(features))
    folds = _folds(labels)

    first = _held_out(models, folds, lambda used: given * used)
    blend = _fit_blend(first, labels)
    sharpening = (
        CONFIDENT_MARGIN / margins(blend(first) - blend.offsets).median().clamp_min(1e-3)
    ).clamp_min(1)
    sure = Stacking(sharpening * blend.weights, blend.offsets)
    evidence = _log_evidence(sure(first).softmax(1), labels)

    def posterior(used: Tensor) -> Tensor:
        return (sure(_scores(models, given * used)) + evidence).softmax(1) * used

    second = _held_out(models, folds, posterior)
    return _fit_blend(second, labels)(second).log_softmax(1)


def _folds(labels: Tensor) -> Tensor:
    """Each sample's fold. Every fold has its share of every label."""
    shuffled = torch.randperm(len(labels), device=labels.device)
    return shuffled[labels[shuffled].argsort(stable=True)].argsort() % _FOLDS


def _scores(models: Sequence[Model], targets: Tensor) -> Tensor:
    return torch.stack([model(targets) for model in models])


def _held_out(models: Sequence[Model], folds: Tensor, targets: Callable[[Tensor], Tensor]) -> Tensor:
    """(models, N, K): each sample's scores from the other folds. `targets` gets their (N, 1) mask."""
    scores = _scores(models, targets((folds != 0).unsqueeze(1)))
    for fold in range(1, _FOLDS):
        held = folds == fold
        scores[:, held] = _scores(models, targets(~held.unsqueeze(1)))[:, held]
    return scores


def _log_evidence(p: Tensor, labels: Tensor) -> Tensor:
    return counted_evidence(p, labels).log()


def _fit_blend(scores: Tensor, labels: Tensor) -> Stacking:
    """The blend under which p @ T gives these labels the highest likelihood. T follows it by EM.

    It starts sure. Among separate clusters an unsure p with less noise is just as likely, and must not win.
    """
    prior = (labels.bincount() / len(labels)).log()
    most = max(_FEWEST_SAMPLES_FOR_BLEND, _MOST_SCORES_FOR_BLEND // len(prior))
    rows = torch.randperm(len(labels), device=labels.device)[:most]
    scores, labels = scores[:, rows], labels[rows]
    units = CONFIDENT_MARGIN / len(scores) / margins(scores).mean(1).clamp_min(0.05)
    roots, shifts = torch.ones_like(units, requires_grad=True), torch.zeros_like(prior, requires_grad=True)
    evidence = _log_evidence(Stacking(units, prior)(scores).softmax(1), labels)
    optimiser = torch.optim.Adam([roots, shifts], betas=(0.7, 0.9), eps=1e-3)
    for step in range(_BLEND_STEPS):
        with torch.enable_grad():
            joint = Stacking(units * roots.square(), prior + shifts)(scores).log_softmax(1) + evidence
            loss = shifts.square().sum() / len(labels) - joint.logsumexp(1).mean()
            roots.grad, shifts.grad = torch.autograd.grad(loss, [roots, shifts])
        optimiser.param_groups[0]["lr"] = 0.1 * (1 - step / _BLEND_STEPS)
        optimiser.step()
        evidence = _log_evidence(joint.softmax(1), labels)
    # Features that say nothing would pass for a sure p under a T of equal rows.
    gains = joint.logsumexp(1) - prior[labels]
    if gains.mean() <= _STANDARD_ERRORS * gains.std() / len(gains) ** 0.5:
        return Stacking(torch.zeros_like(units), prior)
    return Stacking(units * roots.square(), prior + shifts)
