"""The members learn the labels, and then each other's answers, from which the labellers' habits are gone.

Every fold has a chain of rounds of its own, so no held-out score rests on its sample's label. One more chain
sees all samples, and becomes the model.
"""

from collections.abc import Iterator, Sequence

import attrs
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from nlcore.panel.judge import Reading, posterior_of, read, sure, sureness_bands, wrong_share
from nlcore.panel.members import KernelRidge, Linear, Member, Neighbours
from nlcore.panel.self_taught import SelfTaught
from nlcore.panel.terms import Term

_MEMBERS = ("Gaussian classes", "logistic regression", "kernel ridge", "nearest neighbours", "self-training")
_ROUNDS = 3


@attrs.frozen(eq=False)
class Round:
    scores: Tensor
    """(M, N, K), held out."""
    terms: dict[str, Term]
    """By the members' names."""
    reading: Reading

    @property
    def logits(self) -> Tensor:
        return self.reading.blend(self.scores)


def _members(features: Tensor, used: Tensor, given: Tensor, unlabelled: Tensor | None) -> tuple[Member, ...]:
    linear = Linear(features, used, given)
    members = (
        linear.gaussian,
        linear.logistic,
        KernelRidge(features, used, given),
        Neighbours(features, linear),
    )
    return members if unlabelled is None else (*members, SelfTaught(features, unlabelled))


def _used(folds: Tensor) -> Tensor:
    """(F, N): the samples that each chain sees."""
    return folds != torch.arange(int(folds.max()) + 2).unsqueeze(1)


def _fitted(
    members: Sequence[Member], targets: Tensor, folds: Tensor
) -> tuple[Sequence[Tensor], Tensor, dict[str, Term]]:
    """Each member's scores in every chain, the held-out ones among them, and the terms by name."""
    chains, terms = zip(*(member(targets) for member in members), strict=True)
    scores = torch.stack([each[folds, torch.arange(len(folds))] for each in chains])
    return chains, scores, dict(zip(_MEMBERS, terms, strict=False))


def round_on(
    features: Tensor, targets: Tensor, folds: Tensor, unlabelled: Tensor | None
) -> tuple[Tensor, dict[str, Term]]:
    """The held-out scores and the terms, from these (N, K) chances of the clean class."""
    used = _used(folds)
    members = _members(features, used, targets, unlabelled)
    _, scores, terms = _fitted(members, targets * used.unsqueeze(2), folds)
    return scores, terms


def rounds(features: Tensor, labels: Tensor, folds: Tensor, unlabelled: Tensor | None) -> Iterator[Round]:
    """Every class has a sample, and the samples are in random order."""
    given, used = one_hot(labels).float(), _used(folds)
    members = _members(features, used, given, unlabelled)
    targets = given * used.unsqueeze(2)
    for _ in range(_ROUNDS):
        chains, scores, terms = _fitted(members, targets, folds)
        reading = read(scores, labels)
        yield Round(scores, terms, reading)
        targets = _targets(chains, scores, labels, reading) * used.unsqueeze(2)


def _targets(chains: Sequence[Tensor], scores: Tensor, labels: Tensor, reading: Reading) -> Tensor:
    """A model of the noisy labels explains them with no noise at all, so the surest predictions have a say."""
    logits, blend = reading.blend(scores), sure(reading.blend, scores)
    mismatches = (logits.argmax(1) != labels)[sureness_bands(logits) == 0]
    unexplained = float(mismatches.float().mean()) - wrong_share(
        posterior_of(logits, reading.evidence), labels
    )
    evidence = reading.evidence + max(0, unexplained) / logits.shape[1]
    return posterior_of(
        (blend if reading.even else attrs.evolve(blend, offsets=reading.blend.offsets))(chains), evidence
    )
