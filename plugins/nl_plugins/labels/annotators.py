"""Each annotator's T and each sample's class, by EM: Dawid and Skene's model, with a held-out p as its prior.

People err on the same samples, so answers are drawn as from Pólya's urn: each either repeats an earlier one about
its sample or comes from its annotator's T. That tempers the product of their columns, and the answers' likelihood
says by how much.
"""

from collections.abc import Callable

import attrs
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn.functional import one_hot

from nl_plugins.maths.ranks import ranks_within
from nlcore import Answers, Consensus

_STEPS, _STEPS_A_FIT = 12, 4
_PSEUDO_ANSWERS = 4  # as good as the crowd's, behind each annotator's accuracy
_MOST_VALUES = 2**21  # on which the few shared numbers are fitted


def _summed(values: Tensor, groups: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, *values.shape[1:]).index_add_(0, groups, values)


def _best(loss: Callable[[float], float], low: float, high: float) -> float:
    return float(minimize_scalar(loss, bounds=(low, high), options={"xatol": (high - low) / 100}).x)


@attrs.frozen(eq=False)
class _Counts:
    """For each answer, as (n, K): what the other answers say of its column of T."""

    own: Tensor
    """Its annotator's answers of that label, by clean class."""
    seen: Tensor
    """All of its annotator's answers, by clean class."""
    expected: Tensor
    """The common T's column, made as right or as random as the annotator is."""

    def columns(self, shrinkage: float, some: Tensor | slice = slice(None)) -> Tensor:
        return (self.own[some] + shrinkage * self.expected[some]) / (self.seen[some] + shrinkage)


def _counted(answers: Answers, posterior: Tensor) -> tuple[_Counts, Tensor, Tensor]:
    """Beside the counts: each annotator's accuracy, and the common T."""
    who, labels, people = answers.annotators, answers.labels, len(answers.names)
    p, classes = posterior[answers.rows], posterior.shape[1]
    common = _summed(p, labels, classes).T + torch.eye(classes) + 1 / classes
    usual = max(float(common.trace() / common.sum()), 1 / classes + 1e-3)
    common /= common.sum(1, keepdim=True)
    right = p.gather(1, labels.unsqueeze(1)).squeeze(1)
    hits, given = _summed(right, who, people) + _PSEUDO_ANSWERS * usual, who.bincount(minlength=people)
    skill = ((hits[who] - right) / (given[who] - 1 + _PSEUDO_ANSWERS)).unsqueeze(1)
    better = ((skill - usual) / (1 - usual)).clamp(0, 0.999)
    worse = ((usual - skill) / (usual - 1 / classes)).clamp(0, 1)
    expected = (common.T[labels] * (1 - better - worse) + worse / classes).scatter_add_(
        1, labels.unsqueeze(1), better
    )
    pairs, pair = (who * classes + labels).unique(return_inverse=True)
    own, seen = _summed(p, pair, len(pairs))[pair].sub_(p), _summed(p, who, people)[who].sub_(p)
    return (
        _Counts(own.clamp_min_(0), seen.clamp_min_(0), expected),
        hits / (given + _PSEUDO_ANSWERS),
        common,
    )


def _informative_votes(answers: Answers, count: int, num_classes: int) -> Tensor:
    """(N, K), for EM's start. An answer counts as far as its annotator also gives others: always one says nothing."""
    pairs = answers.annotators * num_classes + answers.labels
    habit = pairs.bincount()[pairs] / (answers.annotators.bincount()[answers.annotators] + num_classes)
    votes = torch.zeros(count, num_classes)
    return votes.index_put_((answers.rows, answers.labels), 1 - habit, accumulate=True)


def pool(
    answers: Answers,
    count: int,
    num_classes: int,
    logits: Tensor | None = None,
    known: tuple[Tensor, Tensor] | None = None,
) -> Consensus:
    """`logits` are (count, K), from models that did not train on the sample; without them, only the answers count.

    `known` are some rows, and their clean classes.
    """
    by_name = torch.tensor(sorted(range(len(answers.names)), key=answers.names.__getitem__)).argsort()
    order = (answers.rows * len(by_name) + by_name[answers.annotators]).argsort(stable=True)
    answers = Answers(answers.rows[order], answers.annotators[order], answers.labels[order], answers.names)
    rows, labels = answers.rows, answers.labels
    before, alike = (
        ranks_within(keys.unique(return_inverse=True)[1]).unsqueeze(1)
        for keys in (rows, rows * num_classes + labels)
    )
    for_fitting = rows % (1 + len(rows) * num_classes // _MOST_VALUES) == 0
    samples, fitted_rows = rows[for_fitting].unique(return_inverse=True)

    def evidence(columns: Tensor, odds: float, some: Tensor | slice = slice(None)) -> Tensor:
        return ((columns + odds * alike[some]) / (1 + odds * before[some])).log()

    def loss(prior: Tensor, columns: Tensor, odds: float) -> float:
        joint = prior.log_softmax(1).index_add(0, fitted_rows, evidence(columns, odds, for_fitting))
        return -float(joint.logsumexp(1).double().sum())

    def fitted(
        counts: _Counts, shares: Tensor, power: float, odds: float, shrinkage: float
    ) -> tuple[float, ...]:
        columns, prior = counts.columns(shrinkage, for_fitting), shares.expand(len(samples), -1)
        # Without a p, agreement that comes of correlated errors cannot be told from skill.
        if logits is not None:
            power = _best(lambda x: loss(shares.lerp(logits[samples], x), columns, odds), 0, 1.5)
            prior = shares.lerp(logits[samples], power)
            odds = _best(lambda x: loss(prior, columns, x), 0, 1)
        return (
            power,
            odds,
            10 ** _best(lambda x: loss(prior, counts.columns(10**x, for_fitting), odds), 0, 3.5),
        )

    votes = torch.zeros(count, num_classes).index_put_((rows, labels), torch.ones(len(rows)), accumulate=True)
    prior = torch.zeros(count, num_classes) if logits is None else logits
    informative = _informative_votes(answers, count, num_classes)
    # The class shares stay fixed, since EM would let one class swallow the others where the answers say little.
    shares = (informative.sum(0) + 1e-3).log().log_softmax(0)
    joint, certain = prior + (informative + 0.1).log(), torch.zeros_like(votes)
    if known:
        certain[known[0]] = one_hot(known[1], num_classes).float().log().clamp_min(-1e4)
    shrinkage, odds, power = float(num_classes), 0.0, 1.0
    for step in range(_STEPS):
        posterior = (joint + certain).softmax(1)
        counts, accuracy, common = _counted(answers, posterior)
        if step % _STEPS_A_FIT == 0:
            power, odds, shrinkage = fitted(counts, shares, power, odds, shrinkage)
        prior = shares.expand(count, -1) if logits is None else shares.lerp(logits, power)
        joint = prior.index_add(0, rows, evidence(counts.columns(shrinkage), odds))
    alone = evidence(counts.columns(shrinkage), 0)
    majority = (votes + torch.zeros_like(votes).index_add_(0, rows, alone).softmax(1) / 2).argmax(1)
    majority = majority.masked_fill(votes.sum(1) == 0, -1)
    return Consensus((joint + certain).log_softmax(1), majority, answers, accuracy, common, odds / (1 + odds))
