"""From the posterior to the chance that each label is wrong. A run and an audit judge alike."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from nlcore.api import CachedColumns, Model, Transition, UsageError, evaluating, ids_of
from nlcore.engine import Estimate, Job
from nlcore.runs.transitions import unseen_transition
from nlcore.store import issues

_NEARLY_ALL, _CLEAN_AGREEMENT = 0.98, 0.9
_ALIKE_ROWS, _HARDLY_VARYING = 0.1, 0.01  # mean L1 gaps, of at most 2


def verdicts(posterior_logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The log odds that each label is wrong, and its likeliest replacement."""
    own = labels.unsqueeze(1)
    others = posterior_logits.scatter(1, own, -torch.inf)
    return others.logsumexp(1) - posterior_logits.gather(1, own).squeeze(1), others.argmax(1)


def chance_of(log_odds: Tensor) -> Tensor:
    """Rounded as the CSV has it, so that a reader who filters on p_wrong gets the flagged rows."""
    return log_odds.double().sigmoid().round(decimals=10)


@torch.no_grad()
def _posteriors(job: Job, estimate: Estimate) -> Iterator[Tensor]:
    """As logits, some samples at a time: the training samples, and then the validation samples."""
    own = job.strategy.transition()
    constant, networks = Transition(own.matrix.cpu() if own else estimate.matrix), job.strategy.predictors()
    estimators = [learner.estimator for learner in job.learners if learner.estimator and not own]
    held_out = [logits for each in estimators if (logits := each.held_out_logits()) is not None]
    labels, done = job.train.labels.cpu(), 0
    for logits in [torch.stack(held_out).mean(0)] if held_out else job.train.logits(networks):
        rows, done = slice(done, done + len(logits)), done + len(logits)
        transition = constant if own or estimate.evidence is None else CachedColumns(estimate.evidence[rows])
        yield transition.posterior_logits(logits.cpu(), labels[rows])
    for batch in job.validation.in_order(job.validation.pass_size) if len(job.validation) else ():
        with evaluating(*networks):
            logits, transition = Model(networks)(batch.inputs).cpu(), constant
        if estimators and estimate.evidence is not None:
            with suppress(UsageError):  # it has T(x) for its training samples alone
                transition = Transition(unseen_transition(job.learners, batch.inputs).cpu())
        yield transition.posterior_logits(logits, batch.labels.cpu())


def issues_of(job: Job, estimate: Estimate) -> issues.Issues:
    """Bayes' rule on the method's T, and on its estimator's held-out p or else on the final model."""
    splits, parts, done = job.splits, [], 0
    rows = torch.cat([splits.train_rows, splits.validation_rows])
    labels = splits.labels[rows]
    for posterior in _posteriors(job, estimate):
        parts.append(verdicts(posterior, labels[done : done + len(posterior)]))
        done += len(posterior)
    log_odds, replacements = map(torch.cat, zip(*parts, strict=True))
    p_wrong, order = chance_of(log_odds), log_odds.argsort(descending=True, stable=True)
    ids, names = np.array(ids_of(splits.data.train), object), np.array(job.context.classes, object)
    suggested = torch.where(p_wrong > 0.5, replacements, labels)
    columns = (ids[rows.numpy()], names[labels.numpy()], names[suggested.numpy()], p_wrong.numpy())
    return issues.listed(*(column[order.numpy()] for column in columns))


def collapses(estimate: Estimate, agreement: float | None) -> Iterator[str]:
    """Warnings about a T that says nothing. `agreement` is the model's with the noisy validation labels."""
    matrix = estimate.matrix
    if matrix.diagonal().mean() > _NEARLY_ALL and (agreement is None or agreement < _CLEAN_AGREEMENT):
        yield (
            "T has collapsed to the identity, so it corrects nothing. That is right if the labels are clean. If "
            "they are not, the network memorised them before T was fitted: try another --estimator."
        )
    elif (matrix - matrix.mean(0)).abs().sum(1).mean() < _ALIKE_ROWS:
        yield (
            "T has collapsed to equal rows, as if the labels said nothing about the classes. Check that they "
            "belong to these inputs, or try another --estimator."
        )
    elif estimate.variation is not None and estimate.variation < _HARDLY_VARYING:
        yield "T(x) is nearly the same for all samples of a class, so an estimator of one T would do as well."
