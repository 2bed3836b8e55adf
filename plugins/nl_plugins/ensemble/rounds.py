"""The members are fitted to the noisy labels, and then again to the ensemble's posterior, as in EM.

Each fold has a chain of fits of its own, which never trains on that fold. One more chain trains on all samples, and
becomes the model. The chains share only the stacking weights and T.
"""

from collections.abc import Mapping, Sequence

import attrs
import torch
from torch import Tensor

from nl_plugins.maths.stacking import (
    NoiseFit,
    fit_stacking,
    posterior_of,
    sharpened_to_margin,
)
from nlcore import FittedModel, Folds, Member

_CHEAP = 10_000  # samples; from here on, a costly member's first fold must show that it helps


@attrs.frozen(eq=False)
class Fitted:
    """The members that apply to the data."""

    scores: Tensor
    """(M, N, K), out of fold."""
    models: dict[str, FittedModel]
    """By each member's name: its fit to all samples."""

    def with_member(self, name: str, scores: Tensor, model: FittedModel) -> "Fitted":
        return Fitted(torch.cat([self.scores, scores[None]]), self.models | {name: model})


def fit_round(members: Mapping[str, Member], folds: Folds, targets: Tensor) -> tuple[Fitted, list[Tensor]]:
    """From (N, K) soft targets, or each chain's own. Beside the result: each member's scores in every chain."""
    fitted, chains = Fitted(torch.zeros(0, *folds.targets.shape), {}), []
    targets = targets * folds.used.unsqueeze(2)
    for name, member in members.items():
        if member.in_rounds and (fit := member.fit_chains(folds, targets)):
            scores, model = fit
            fitted = fitted.with_member(name, scores[folds.fold_of, torch.arange(len(folds.fold_of))], model)
            chains.append(scores)
    return fitted, chains


def next_targets(chains: Sequence[Tensor], scores: Tensor, fit: NoiseFit, evidence: Tensor) -> Tensor:
    """(chains, N, K): each chain's posterior, under its own scores, sharpened."""
    stacking = sharpened_to_margin(fit.stacking, scores)
    if not fit.symmetric:  # the offsets then hold the labellers' liking for some classes, which must not grow
        stacking = attrs.evolve(stacking, offsets=fit.stacking.offsets)
    return posterior_of(stacking(chains), evidence)


def with_other_members(fitted: Fitted, members: Mapping[str, Member], folds: Folds) -> Fitted:
    """Adds those that take no part in the rounds."""
    others, labels = fitted.scores, folds.labels

    def helps(held_out: Tensor, scores: Tensor) -> bool:
        if len(labels) < _CHEAP or not len(others):
            return True
        with_it = fit_stacking(torch.cat([others[:, held_out], scores[None]]), labels[held_out])
        without = fit_stacking(others[:, held_out], labels[held_out])
        return bool((with_it.log_likelihood - without.log_likelihood).sum() > 1)

    for name, member in members.items():
        if member.in_rounds:
            continue
        with torch.enable_grad():  # a member may train with torch
            fit = member.cross_validate(attrs.evolve(folds, helps=helps))
        if fit:
            fitted = fitted.with_member(name, *fit)
    return fitted
