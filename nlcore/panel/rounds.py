"""The members are fitted to the noisy labels, and then again to the ensemble's posterior, as in EM.

Each fold has a chain of fits of its own, which never trains on that fold. One more chain trains on all samples, and
becomes the model. The chains share only the stacking weights and T.
"""

from collections.abc import Iterator, Sequence

import attrs
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from nlcore.panel.members import KernelRidge, Linear, Member, Neighbours
from nlcore.panel.self_training import SelfTraining
from nlcore.panel.stacking import (
    NoiseFit,
    fit_stacking,
    margin_bands,
    noise_rate_of,
    posterior_of,
    sharpened_to_margin,
)
from nlcore.panel.terms import Term

_MEMBERS = ("Gaussian classes", "logistic regression", "kernel ridge", "nearest neighbours", "self-training")
_ROUNDS = 3


@attrs.frozen(eq=False)
class Round:
    scores: Tensor
    """(M, N, K), out of fold. The first member's are linear in the features."""
    models: dict[str, Term]
    """By each member's name: its fit to all samples."""
    fit: NoiseFit

    @property
    def logits(self) -> Tensor:
        return self.fit.stacking(self.scores)


def _members(features: Tensor, used: Tensor, given: Tensor, unlabelled: Tensor | None) -> tuple[Member, ...]:
    linear = Linear(features, used, given)
    members = (
        linear.gaussian,
        linear.logistic,
        KernelRidge(features, used, given),
        Neighbours(features, linear),
    )
    return members if unlabelled is None else (*members, SelfTraining(features, unlabelled))


def _training_masks(folds: Tensor) -> Tensor:
    """(chains, N): the samples that each chain trains on. The last chain has all."""
    return folds != torch.arange(int(folds.max()) + 2).unsqueeze(1)


def _fit_members(
    members: Sequence[Member], targets: Tensor, folds: Tensor
) -> tuple[Sequence[Tensor], Tensor, dict[str, Term]]:
    """Each member's scores in every chain, the out-of-fold ones among them, and the models by name."""
    chains, models = zip(*(member(targets) for member in members), strict=True)
    scores = torch.stack([each[folds, torch.arange(len(folds))] for each in chains])
    return chains, scores, dict(zip(_MEMBERS, models, strict=False))


def fit_round(
    features: Tensor, targets: Tensor, folds: Tensor, unlabelled: Tensor | None
) -> tuple[Tensor, dict[str, Term]]:
    """The out-of-fold scores and the models, from these (N, K) soft targets."""
    used = _training_masks(folds)
    members = _members(features, used, targets, unlabelled)
    _, scores, models = _fit_members(members, targets * used.unsqueeze(2), folds)
    return scores, models


def rounds(features: Tensor, labels: Tensor, folds: Tensor, unlabelled: Tensor | None) -> Iterator[Round]:
    """Every class has a sample, and the samples are in random order."""
    given, used = one_hot(labels).float(), _training_masks(folds)
    members = _members(features, used, given, unlabelled)
    targets = given * used.unsqueeze(2)
    for _ in range(_ROUNDS):
        chains, scores, models = _fit_members(members, targets, folds)
        fit = fit_stacking(scores, labels)
        yield Round(scores, models, fit)
        targets = _next_targets(chains, scores, labels, fit) * used.unsqueeze(2)


def _next_targets(chains: Sequence[Tensor], scores: Tensor, labels: Tensor, fit: NoiseFit) -> Tensor:
    """(chains, N, K): each chain's posterior, under its own scores, sharpened.

    A model of the noisy labels can explain them with no noise at all. So where the most confident predictions disagree
    with the labels more often than the fit's noise rate, the excess is added to the evidence as uniform noise.
    """
    logits = fit.stacking(scores)
    disagreement = float((logits.argmax(1) != labels)[margin_bands(logits) == 0].float().mean())
    excess = disagreement - noise_rate_of(posterior_of(logits, fit.evidence), labels)
    evidence = fit.evidence + max(0, excess) / logits.shape[1]
    stacking = sharpened_to_margin(fit.stacking, scores)
    if not fit.symmetric:  # the offsets then hold the labellers' liking for some classes, which must not grow
        stacking = attrs.evolve(stacking, offsets=fit.stacking.offsets)
    return posterior_of(stacking(chains), evidence)
