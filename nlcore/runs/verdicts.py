"""From the posterior to the chance that each label is wrong. A run and an audit judge alike."""

from collections.abc import Iterator
from contextlib import suppress

import attrs
import numpy as np
import torch
from torch import Tensor

from nlcore.api import CachedColumns, Model, Transition, UsageError, evaluating, ids_of
from nlcore.config import DEFAULT_ESTIMATOR, discover
from nlcore.engine import Estimate, Job
from nlcore.panel.fitting import Verdict
from nlcore.runs.transitions import unseen_transition
from nlcore.store import issues

FEWEST_TO_JUDGE = 5


@attrs.frozen(eq=False)
class Doubts:
    """About some samples' labels."""

    log_odds: Tensor
    """That the label is wrong."""
    replacements: Tensor
    """The likeliest other class."""

    @classmethod
    def of(cls, posterior_logits: Tensor, labels: Tensor) -> "Doubts":
        own = labels.unsqueeze(1)
        others = posterior_logits.scatter(1, own, -torch.inf)
        return cls(others.logsumexp(1) - posterior_logits.gather(1, own).squeeze(1), others.argmax(1))

    @classmethod
    def held_out(cls, verdict: Verdict, labels: Tensor) -> "Doubts":
        doubts = cls.of(Transition(verdict.matrix).posterior_logits(verdict.logits, labels), labels)
        log_odds = doubts.log_odds
        if verdict.order is not None:
            places = torch.searchsorted(verdict.order.sort().values, verdict.order, right=True) - 1
            log_odds = log_odds.sort(descending=True).values[places]
        return cls(log_odds.masked_fill(verdict.sizes[labels] < FEWEST_TO_JUDGE, -100), doubts.replacements)

    @property
    def p_wrong(self) -> Tensor:
        """Rounded as the CSV has it, so that a reader who filters on it gets the flagged rows."""
        return self.log_odds.double().sigmoid().round(decimals=10)

    @property
    def flagged(self) -> Tensor:
        return self.p_wrong > 0.5

    @property
    def ranking(self) -> Tensor:
        return self.log_odds.argsort(descending=True, stable=True)

    def suggestions(self, labels: Tensor) -> Tensor:
        return torch.where(self.flagged, self.replacements, labels)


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


def uses_panel(job: Job) -> bool:
    return job.config.label("estimator") == discover().default(DEFAULT_ESTIMATOR)


def doubts_of(job: Job, estimate: Estimate) -> tuple[Tensor, Doubts, Verdict | None]:
    """The data's rows, the doubts about their labels, and the panel's verdict if they rest on that.

    They are the audit's, unless the estimator has a held-out p of its own or the panel cannot read the inputs.
    Then they are Bayes' rule on the method's T, and on that p or else the final model's.
    """
    splits, consultant = job.splits, job.consultant
    own_p = any(each.estimator and each.estimator.held_out_logits() is not None for each in job.learners)
    if consultant.reads_inputs and (uses_panel(job) or not own_p):
        verdict = consultant.verdict()
        return consultant.rows, Doubts.held_out(verdict, splits.labels[consultant.rows]), verdict
    rows, parts, done = torch.cat([splits.train_rows, splits.validation_rows]), [], 0
    for posterior in _posteriors(job, estimate):
        parts.append(attrs.astuple(Doubts.of(posterior, splits.labels[rows[done : done + len(posterior)]])))
        done += len(posterior)
    return rows, Doubts(*map(torch.cat, zip(*parts, strict=True))), None


def issues_of(job: Job, rows: Tensor, doubts: Doubts) -> issues.Issues:
    labels, order = job.splits.labels[rows], doubts.ranking.numpy()
    ids, names = np.array(ids_of(job.splits.data.train), object), np.array(job.context.classes, object)
    given, suggested = names[labels.numpy()], names[doubts.suggestions(labels).numpy()]
    return issues.listed(
        *(column[order] for column in (ids[rows.numpy()], given, suggested, doubts.p_wrong.numpy()))
    )
