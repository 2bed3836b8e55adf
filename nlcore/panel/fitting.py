"""From inputs and labels to the panel's verdict."""

from typing import Any

import attrs
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from nlcore.panel.judge import Reading, ahead, margins, needing_noise, read
from nlcore.panel.network import PanelNetwork
from nlcore.panel.rounds import Round, rounds
from nlcore.panel.sampling import distinct_samples, drawn, groups_of
from nlcore.panel.scaling import fitted_scaling
from nlcore.panel.splitting import Split, split
from nlcore.panel.terms import Term
from nlcore.panel.trees import boosted

FEWEST_SAMPLES = 10
_ABSENT = -30.0  # the logit of a class that no sample is labelled with
_LEAST_GAIN = 4.0  # in log-likelihood, over all samples; a few weights gain less by chance
_CHEAP_TREES = 10_000  # samples
_MOST_UNLABELLED = 20_000


@attrs.frozen(eq=False)
class Verdict:
    logits: Tensor
    """(N, K): ln p of each sample's clean class, from models that did not train on it."""
    matrix: Tensor
    least_rate: float
    """The least share of wrong labels that would explain them, were the rest overlap."""
    sizes: Tensor
    """(K,): how many samples have each label, with copies counted once."""
    network: PanelNetwork | None = None
    shares: dict[str, float] = attrs.Factory(dict)
    """Each member's say."""
    guesses: Tensor = attrs.Factory(lambda self: self.logits.argmax(1), takes_self=True)
    """Of the held-out models, as they gave them."""
    groups: Tensor | None = None
    """(N,): copies, which shared a fold, share a number."""
    order: Tensor | None = None
    """(N,): if given, the lower this is, the more a label is doubted."""
    unlabelled: Tensor | None = None
    """(U, K): ln p of the samples that have no label."""

    def of_rows(self, rows: Tensor) -> "Verdict":
        names = ("logits", "guesses", "groups", "order")
        own: dict[str, Any] = {
            name: each[rows] for name in names if (each := getattr(self, name)) is not None
        }
        return attrs.evolve(self, **own)


@torch.no_grad()
def fit_panel(
    inputs: Tensor,
    labels: Tensor,
    num_classes: int,
    copies: Tensor,
    seed: int,
    unlabelled: Tensor | None = None,
) -> Verdict:
    """All on the CPU. `copies` is a number for each sample, which its copies share. `unlabelled` are more inputs."""
    shape, inputs = tuple(inputs.shape[1:]), inputs.flatten(1)
    groups, stand_ins = groups_of(inputs, labels, copies)
    sizes = distinct_samples(groups, labels, num_classes)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        rows, folds = drawn(stand_ins.unique(), labels, groups)
        present, given = labels[rows].unique(return_inverse=True)
        if len(present) < 2 or len(groups.unique()) < FEWEST_SAMPLES:
            prior = (sizes / sizes.sum()).log().clamp_min(_ABSENT)
            others = None if unlabelled is None else prior.repeat(len(unlabelled), 1)
            return Verdict(prior.repeat(len(labels), 1), torch.eye(num_classes), 0, sizes, unlabelled=others)
        chosen, scaling = _fitted(inputs[rows], given, folds, _some_of(unlabelled, len(rows)))
        network = PanelNetwork(shape, num_classes)
    found = judged(chosen.scores, given, chosen.reading, chosen.scores[0])
    weights, said = found.blend.weights, found.blend.weights.nonzero().squeeze(1).tolist()
    offsets = torch.full((num_classes,), _ABSENT + float(found.blend.offsets.min()))
    names = [*chosen.terms]
    network.hold(
        [scaling, *(chosen.terms[names[index]] for index in said)],
        weights[said],
        offsets.index_put((present,), found.blend.offsets),
        present,
    )
    logits, unseen = (
        offsets.repeat(len(labels), 1),
        torch.ones_like(labels, dtype=torch.bool).index_fill_(0, rows, False),
    )
    logits[rows.unsqueeze(1), present] = found.blend(chosen.scores)
    for part in (unseen & (stand_ins == torch.arange(len(labels)))).nonzero().squeeze(1).split(2**14):
        logits[part] = network(inputs[part]).logits
    matrix = torch.eye(num_classes).index_put((present.unsqueeze(1), present), found.matrix)
    say = weights * margins(chosen.scores).mean(1)
    shares = {names[index]: float(say[index] / say.sum().clamp_min(1e-12)) for index in said}
    return Verdict(
        logits[stand_ins].log_softmax(1),
        matrix,
        found.least_rate,
        sizes,
        network.eval(),
        shares,
        groups=groups,
        unlabelled=None if unlabelled is None else network(unlabelled).logits.log_softmax(1),
    )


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


def _fitted(inputs: Tensor, labels: Tensor, folds: Tensor, unlabelled: Tensor | None) -> tuple[Round, Term]:
    """The last round that loses no held-out labels, with trees if they add to it."""
    scaling = fitted_scaling(inputs, one_hot(labels).float())
    later = rounds(scaling(inputs), labels, folds, None if unlabelled is None else scaling(unlabelled))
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
        return best, scaling
    scores = torch.cat([best.scores, trees[0][None]])
    return Round(scores, best.terms | {"boosted trees": trees[1]}, read(scores, labels)), scaling
