"""From inputs and labels to the panel's verdict."""

from typing import Any

import attrs
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from nlcore.panel.judge import Blend, Reading, ahead, margins, needing_noise, read
from nlcore.panel.network import PanelNetwork
from nlcore.panel.reviews import blend_towards
from nlcore.panel.rounds import Round, round_on, rounds
from nlcore.panel.sampling import distinct_samples, drawn, groups_of
from nlcore.panel.scaling import fitted_scaling
from nlcore.panel.splitting import Split, split
from nlcore.panel.terms import Term
from nlcore.panel.trees import boosted
from nlcore.panel.verdict import Verdict

FEWEST_SAMPLES = 10
_ABSENT = -30.0  # the logit of a class that no sample is labelled with
_LEAST_GAIN = 4.0  # in log-likelihood, over all samples; a few weights gain less by chance
_CHEAP_TREES = 10_000  # samples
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
    clean: Tensor | None = None,
) -> Verdict:
    """All on the CPU. `copies` is a number for each sample, which its copies share.

    `unlabelled` are more inputs, and `clean` is as `Verdict.reviewed` takes it.
    """
    shape, inputs = tuple(inputs.shape[1:]), inputs.flatten(1)
    groups, stand_ins = groups_of(inputs, labels, copies)
    sizes = distinct_samples(groups, labels, num_classes)

    def verdict_of(scores: Tensor, terms: dict[str, Term], blend: Blend) -> dict[str, Any]:
        said, names = blend.weights.nonzero().squeeze(1).tolist(), [*terms]
        offsets = torch.full((num_classes,), _ABSENT + float(blend.offsets.min()))
        network, members = PanelNetwork(shape, num_classes), [terms[names[index]] for index in said]
        network.hold(
            [scaling, *members], blend.weights[said], offsets.index_put((present,), blend.offsets), present
        )
        logits, unseen = offsets.repeat(len(labels), 1), stand_ins == torch.arange(len(labels))
        logits[rows.unsqueeze(1), present] = blend(scores)
        for part in unseen.index_fill_(0, rows, False).nonzero().squeeze(1).split(2**14):
            logits[part] = network(inputs[part]).logits
        say = blend.weights * margins(scores).mean(1)
        return {
            "logits": logits[stand_ins].log_softmax(1),
            "network": network.eval(),
            "shares": {names[index]: float(say[index] / say.sum().clamp_min(1e-12)) for index in said},
            "unlabelled": None if unlabelled is None else network(unlabelled).logits.log_softmax(1),
        }

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        rows, folds = drawn(stand_ins.unique(), labels, groups)
        present, given = labels[rows].unique(return_inverse=True)
        if len(present) < 2 or len(groups.unique()) < FEWEST_SAMPLES:
            prior = (sizes / sizes.sum()).log().clamp_min(_ABSENT)
            others = None if unlabelled is None else prior.repeat(len(unlabelled), 1)
            return Verdict(prior.repeat(len(labels), 1), torch.eye(num_classes), 0, sizes, unlabelled=others)
        others = _some_of(unlabelled, len(rows))
        scaling = fitted_scaling(inputs[rows], one_hot(given).float())
        others = None if others is None else scaling(others)
        chosen = _fitted(inputs[rows], scaling, given, folds, others)
        found = judged(chosen.scores, given, chosen.reading, chosen.scores[0])
        matrix = torch.eye(num_classes).index_put((present.unsqueeze(1), present), found.matrix)
        own = verdict_of(chosen.scores, chosen.terms, found.blend)
        verdict = Verdict(matrix=matrix, least_rate=found.least_rate, sizes=sizes, groups=groups, **own)
        if (verdict := verdict.reviewed(labels, clean)).posterior is None:
            return verdict
        targets = verdict.posterior[rows][:, present].softmax(1)
        scores, terms = round_on(scaling(inputs[rows]), targets, folds, others)
        with_trees = _TREES in chosen.terms and len(targets.argmax(1).unique()) == len(present)
        if with_trees and (trees := boosted(inputs[rows], targets.argmax(1), folds, lambda *_: True)):
            scores, terms = torch.cat([scores, trees[0][None]]), terms | {_TREES: trees[1]}
        return attrs.evolve(verdict, **verdict_of(scores, terms, blend_towards(scores, targets)))


def judged(
    scores: Tensor, labels: Tensor, reading: Reading, points: Tensor | None, wary: bool = False
) -> Split:
    """Scores that say nothing would pass for a sure p under a T of equal rows. They leave the labels alone."""
    prior = ((labels.bincount(minlength=scores.shape[2]) + 1e-3) / len(labels)).log()
    if (reading.likelihood - prior[labels]).sum() < _LEAST_GAIN:
        return Split(reading.blend, torch.eye(len(prior)), 0, 0)
    return split(scores, labels, needing_noise(reading, scores, labels), points, wary)


def _some_of(unlabelled: Tensor | None, labelled: int) -> Tensor | None:
    """In random order. Far fewer than there are labelled samples would add nothing."""
    if unlabelled is None or len(unlabelled) < max(FEWEST_SAMPLES, labelled / 10):
        return None
    return unlabelled[torch.randperm(len(unlabelled))[:_MOST_UNLABELLED]].flatten(1)


def _fitted(inputs: Tensor, scaling: Term, labels: Tensor, folds: Tensor, unlabelled: Tensor | None) -> Round:
    """The last round that loses no held-out labels, with trees if they add to it."""
    later = rounds(scaling(inputs), labels, folds, unlabelled)
    best = next(later)
    for each in later:
        if ahead(best.logits.argmax(1) == labels, each.logits.argmax(1) == labels, 1):
            break
        best = each
    del later

    def helps(held: Tensor, scores: Tensor) -> bool:
        if len(labels) < _CHEAP_TREES:
            return True
        others = best.scores[:, held]
        gains = (
            read(torch.cat([others, scores[None]]), labels[held]).likelihood
            - read(others, labels[held]).likelihood
        )
        return bool(gains.sum() > 1)

    if not (trees := boosted(inputs, labels, folds, helps)):
        return best
    scores = torch.cat([best.scores, trees[0][None]])
    return Round(scores, best.terms | {_TREES: trees[1]}, read(scores, labels))
