"""The members are fitted to the noisy labels, and then again to the ensemble's posterior, as in EM.

Each fold has a chain of fits of its own, which never trains on that fold. One more chain trains on all samples, and
becomes the model. The chains share the stacking weights, T and the ridge penalties.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import attrs
import torch
from torch import Tensor

from nl_plugins.maths.columns import ClassColumns
from nl_plugins.maths.stacking import (
    NoiseFit,
    fit_stacking,
    posterior_of,
    sharpened_to_margin,
    significantly_higher,
)
from nlcore import FittedModel, Folds, Member, UsageError

_CHEAP = 10_000  # samples; from here on, a costly member's first fold must show that it helps


@attrs.frozen(eq=False)
class Fitted:
    """The members that apply to the data."""

    scores: Tensor
    """(M, N, K), out of fold."""
    models: dict[str, FittedModel]
    """By each member's name: its fit to all samples."""

    def with_member(self, name: str, scores: Tensor, model: FittedModel) -> "Fitted":
        if scores.shape != self.scores.shape[1:] or not scores.isfinite().all():
            raise UsageError("It must give a finite score for each sample and class.")
        return Fitted(torch.cat([self.scores, scores[None]]), self.models | {name: model})


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """An installed member joins unasked, so an error says which it is and how to do without it."""
    remedy = "To leave it out, list the others in the setting panel.members."
    try:
        yield
    except UsageError as error:
        raise UsageError(f"The member {name}: {error} {remedy}") from error
    except Exception as error:
        error.add_note(f"This happened in the member {name}. {remedy}")
        raise


def fit_round(members: Mapping[str, Member], folds: Folds, targets: Tensor) -> tuple[Fitted, list[Tensor]]:
    """From (N, K) soft targets, or each chain's own. Beside the result: each member's scores in every chain."""
    fitted, chains = Fitted(torch.zeros(0, *folds.targets.shape), {}), []
    targets = targets * folds.used.unsqueeze(2)
    for name, member in members.items():
        with _blaming(name):
            if member.in_rounds and (fit := member.fit_chains(folds, targets)):
                scores, model = fit
                fitted = fitted.with_member(
                    name, scores[folds.fold_of, torch.arange(len(folds.fold_of))], model
                )
                chains.append(scores)
    return fitted, chains


def next_targets(chains: Sequence[Tensor], scores: Tensor, fit: NoiseFit, evidence: Tensor) -> Tensor:
    """(chains, N, K): each chain's posterior, under its own scores, sharpened."""
    stacking = sharpened_to_margin(fit.stacking, scores, fit.columns)
    if not fit.symmetric:  # the offsets then hold the labellers' liking for some classes, which must not grow
        stacking = attrs.evolve(stacking, offsets=fit.stacking.offsets)
    return posterior_of(stacking(chains), evidence)


def fits_worse(later: Tensor, later_fit: NoiseFit, earlier: Tensor, earlier_fit: NoiseFit) -> bool:
    """Whether the later round agrees with fewer labels and makes them significantly less likely.

    Either alone also happens when a round unlearns the labellers' mistakes.
    """
    return _hits(later, later_fit) < _hits(earlier, earlier_fit) and significantly_higher(
        earlier_fit.log_likelihood, later_fit.log_likelihood
    )


def _hits(scores: Tensor, fit: NoiseFit) -> int:
    return int((fit.columns.guesses(fit.stacking(scores, fit.columns)) == fit.columns.labels).sum())


def with_other_members(fitted: Fitted, members: Mapping[str, Member], folds: Folds) -> Fitted:
    """Adds those that take no part in the rounds."""
    others, labels = fitted.scores, folds.labels

    def helps(held_out: Tensor, scores: Tensor) -> bool:
        if len(labels) < _CHEAP or not len(others):
            return True
        columns = ClassColumns(labels[held_out], folds.num_classes)
        with_it = fit_stacking(torch.cat([others[:, held_out], scores[None]]), columns)
        without = fit_stacking(others[:, held_out], columns)
        return bool((with_it.log_likelihood - without.log_likelihood).sum() > 1)

    for name, member in members.items():
        with _blaming(name), torch.enable_grad():  # a member may train with torch
            if not member.in_rounds and (fit := member.cross_validate(attrs.evolve(folds, helps=helps))):
                fitted = fitted.with_member(name, fit[0].detach(), fit[1])
    return fitted
