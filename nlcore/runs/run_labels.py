"""A run's own list of wrong labels."""

from collections.abc import Iterator
from contextlib import suppress

import attrs
import torch
from torch import Tensor

from nlcore.api import CachedColumns, Model, Transition, UsageError, discover, evaluating
from nlcore.config import DEFAULT_ESTIMATOR
from nlcore.engine import Estimate, Job
from nlcore.panel.out_of_fold import OutOfFold
from nlcore.runs.error_scores import ErrorScores
from nlcore.runs.label_report import LabelReport
from nlcore.runs.transitions import unseen_transition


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


def _unlabelled_logits(job: Job) -> Tensor | None:
    if not len(ids := job.context.unlabelled):
        return None
    feed = attrs.evolve(job.train, rows=job.trainable.rows[ids], labels=job.trainable.labels[ids])
    return torch.cat([*feed.logits(job.strategy.predictors())]).cpu()


def report_of(job: Job, estimate: Estimate | None) -> tuple[LabelReport | None, OutOfFold | None]:
    """Beside the report, the panel's out-of-fold predictions if it rests on those.

    It is the audit's, unless the estimator has a held-out p of its own or the panel cannot read the inputs.
    Then it is Bayes' rule on the method's T, and on that p or else the final model's. A method without a T
    only suggests labels for samples that have none.
    """
    splits, panel_cache, data = job.splits, job.panel_cache, job.splits.data
    if crowd := job.prepared.crowd:
        return LabelReport.of_crowd(data, crowd), None
    if not estimate:
        logits, none = _unlabelled_logits(job), splits.train_rows[:0]
        return None if logits is None else LabelReport.of(
            data, none, none, ErrorScores.of(logits[:0], none), logits
        ), None
    own_p = any(each.estimator and each.estimator.held_out_logits() is not None for each in job.learners)
    if panel_cache.reads_inputs and (uses_panel(job) or not own_p):
        out_of_fold, labels = panel_cache.out_of_fold(), splits.labels[panel_cache.rows]
        return LabelReport.of(
            data, panel_cache.rows, labels, ErrorScores.held_out(out_of_fold, labels), out_of_fold.unlabelled
        ), out_of_fold
    if not own_p:
        job.context.note(
            "The list of wrong labels rests on a model that trained on them. `nl audit` finds more."
        )
    rows, parts, done = torch.cat([splits.train_rows, splits.validation_rows]), [], 0
    for posterior in _posteriors(job, estimate):
        parts.append(ErrorScores.of(posterior, splits.labels[rows[done : done + len(posterior)]]))
        done += len(posterior)
    return LabelReport.of(
        data, rows, splits.labels[rows], ErrorScores.joined(parts), _unlabelled_logits(job)
    ), None
