"""Fits the panel: from inputs and noisy labels to out-of-fold p, a T, and a model for new samples."""

from typing import Any

import attrs
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from nlcore.panel.network import PanelNetwork
from nlcore.panel.noise_rate import identify_noise
from nlcore.panel.out_of_fold import OutOfFold
from nlcore.panel.reviews import stacking_towards
from nlcore.panel.rounds import Round, fit_round, rounds
from nlcore.panel.sampling import distinct_samples, groups_of, subsample_with_folds
from nlcore.panel.scaling import fitted_scaling
from nlcore.panel.stacking import Stacking, fit_stacking, margins, significantly_higher
from nlcore.panel.terms import Term
from nlcore.panel.trees import boosted_trees

FEWEST_SAMPLES = 10
_ABSENT = -30.0  # the logit of a class that no sample is labelled with
_CHEAP_TREES = 10_000  # samples; from here on, the first fold must show that trees help
_MOST_UNLABELLED = 20_000
_TREES = "boosted trees"


@torch.no_grad()
def fit_panel(
    inputs: Tensor,
    labels: Tensor,
    num_classes: int,
    copies: Tensor,
    seed: int,
    unlabelled: Tensor | None = None,
    reviewed: Tensor | None = None,
) -> OutOfFold:
    """All on the CPU. `copies` is a number for each sample, which its copies share.

    `unlabelled` are more inputs. `reviewed` has the class that a review gave each sample, or else -1.
    """
    shape, inputs = tuple(inputs.shape[1:]), inputs.flatten(1)
    groups, representatives = groups_of(inputs, labels, copies)
    sizes = distinct_samples(groups, labels, num_classes)

    def predictions(scores: Tensor, models: dict[str, Term], stacking: Stacking) -> dict[str, Any]:
        """The fields of `OutOfFold` that follow from the members' scores on `rows`, among the `present` classes."""
        names, kept = [*models], stacking.weights.nonzero().squeeze(1).tolist()
        absent = torch.full((num_classes,), _ABSENT + float(stacking.offsets.min()))
        network = PanelNetwork(shape, num_classes)
        terms = [scaling, *(models[names[index]] for index in kept)]
        network.hold(terms, stacking.weights[kept], absent.index_put((present,), stacking.offsets), present)
        logits = absent.repeat(len(labels), 1)
        logits[rows.unsqueeze(1), present] = stacking(scores)
        # Samples beyond the subsample trained no member, so the final model's predictions are out of fold too.
        unseen = (representatives == torch.arange(len(labels))).index_fill_(0, rows, False)
        for part in unseen.nonzero().squeeze(1).split(2**14):
            logits[part] = network(inputs[part]).logits
        influence = stacking.weights * margins(scores).mean(1)
        return {
            "logits": logits[representatives].log_softmax(1),
            "network": network.eval(),
            "shares": {
                names[index]: float(influence[index] / influence.sum().clamp_min(1e-12)) for index in kept
            },
            "unlabelled": None if unlabelled is None else network(unlabelled).logits.log_softmax(1),
        }

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        rows, folds = subsample_with_folds(representatives.unique(), labels, groups)
        present, given = labels[rows].unique(return_inverse=True)
        if len(present) < 2 or len(groups.unique()) < FEWEST_SAMPLES:
            return _class_prior(sizes, len(labels), unlabelled)
        for_self_training = _unlabelled_subsample(unlabelled, len(rows))
        scaling = fitted_scaling(inputs[rows], one_hot(given).float())
        for_self_training = None if for_self_training is None else scaling(for_self_training)
        last = _last_round(scaling(inputs[rows]), given, folds, for_self_training)
        last = _with_trees(last, inputs[rows], given, folds)
        noise = identify_noise(last.scores, given, last.fit, last.scores[0])
        found = OutOfFold(
            matrix=torch.eye(num_classes).index_put((present.unsqueeze(1), present), noise.matrix),
            least_rate=noise.least_rate,
            sizes=sizes,
            groups=groups,
            **predictions(last.scores, last.models, noise.stacking),
        ).recalibrated(labels, reviewed)
        if found.posterior is None:
            return found
        # Reviews have corrected the posterior, so the members are fitted to it once more.
        targets = found.posterior[rows][:, present].softmax(1)
        scores, models = fit_round(scaling(inputs[rows]), targets, folds, for_self_training)
        with_trees = _TREES in last.models and len(targets.argmax(1).unique()) == len(present)
        if with_trees and (trees := boosted_trees(inputs[rows], targets.argmax(1), folds, lambda *_: True)):
            scores, models = torch.cat([scores, trees.scores[None]]), models | {_TREES: trees.model}
        return attrs.evolve(found, **predictions(scores, models, stacking_towards(scores, targets)))


def _class_prior(sizes: Tensor, count: int, unlabelled: Tensor | None) -> OutOfFold:
    """With too little to learn from, p is the labels' distribution and T the identity."""
    log_prior = (sizes / sizes.sum()).log().clamp_min(_ABSENT)
    others = None if unlabelled is None else log_prior.repeat(len(unlabelled), 1)
    return OutOfFold(log_prior.repeat(count, 1), torch.eye(len(sizes)), 0, sizes, unlabelled=others)


def _unlabelled_subsample(unlabelled: Tensor | None, labelled: int) -> Tensor | None:
    """In random order. Far fewer than there are labelled samples would add nothing."""
    if unlabelled is None or len(unlabelled) < max(FEWEST_SAMPLES, labelled / 10):
        return None
    return unlabelled[torch.randperm(len(unlabelled))[:_MOST_UNLABELLED]].flatten(1)


def _last_round(features: Tensor, labels: Tensor, folds: Tensor, unlabelled: Tensor | None) -> Round:
    """A round that agrees with fewer labels than the one before, by over a standard error, is dropped and ends them."""
    later = rounds(features, labels, folds, unlabelled)
    kept = next(later)
    for candidate in later:
        if significantly_higher(kept.logits.argmax(1) == labels, candidate.logits.argmax(1) == labels, 1):
            break
        kept = candidate
    return kept


def _with_trees(last: Round, inputs: Tensor, labels: Tensor, folds: Tensor) -> Round:
    """Adds boosted trees as a member, where they apply, and fits the stacking weights again."""

    def help_in_first_fold(held_out: Tensor, scores: Tensor) -> bool:
        if len(labels) < _CHEAP_TREES:
            return True
        others = last.scores[:, held_out]
        with_trees = fit_stacking(torch.cat([others, scores[None]]), labels[held_out])
        without = fit_stacking(others, labels[held_out])
        return bool((with_trees.log_likelihood - without.log_likelihood).sum() > 1)

    trees = boosted_trees(inputs, labels, folds, help_in_first_fold)
    if trees is None:
        return last
    scores = torch.cat([last.scores, trees.scores[None]])
    return Round(scores, last.models | {_TREES: trees.model}, fit_stacking(scores, labels))
