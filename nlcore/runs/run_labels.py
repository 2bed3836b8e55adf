"""A run's own list of wrong labels: Bayes' rule on its T and on the best p that it has without further work."""

from collections.abc import Iterator
from contextlib import suppress

import attrs
import torch
from torch import Tensor

from nlcore.api import CachedColumns, Calibration, Model, OutOfFold, Task, Transition, UsageError, evaluating
from nlcore.engine import Estimate, Job, Predictions, completed
from nlcore.runs.error_scores import ErrorScores
from nlcore.runs.label_report import LabelReport
from nlcore.runs.transitions import unseen_transition


def report_of(
    job: Job, estimate: Estimate | None, calibration: Calibration
) -> tuple[LabelReport | None, Predictions | None]:
    """Beside the report, the predictor's answer if the list is that, as an audit's is.

    A method with neither a T nor a predictor has a list where its network learns the inputs. Elsewhere it only
    suggests labels for samples that have none.
    """
    splits, data = job.splits, job.splits.data
    if consensus := job.prepared.consensus:
        return LabelReport.of_consensus(data, consensus), None
    held_out, predictions = job.held_out_logits(), None
    # A tuned network that has won knows more than the frozen features show.
    reads_inputs = job.stays_frozen if job.strategy.starts_frozen else job.predictor.reads_inputs
    if job.config.plugin("predictor") and (reads_inputs or held_out is None):
        predictions = job.predictor.predictions(job.learners[0].network)
        if estimate is None or job.takes_the_predictors_t:
            rows, unlabelled = job.predictor.rows, predictions.out_of_fold.unlabelled
            error_scores = ErrorScores.of_predictions(predictions, splits.labels[rows])
            return LabelReport.of(data, rows, splits.labels[rows], error_scores, unlabelled), predictions
        held_out = job.predictor.logits_of(predictions, splits.train_rows)
    unlabelled = _unlabelled_logits(job)
    rows = torch.cat([splits.train_rows, splits.validation_rows])
    if job.lists_by_dynamics_alone:
        return LabelReport.of(data, rows, splits.labels[rows], _by_dynamics(job, rows), unlabelled), None
    if estimate is None:
        if unlabelled is None:
            return None, None
        none = splits.train_rows[:0]
        return LabelReport.of(data, none, none, ErrorScores.of(unlabelled[:0], none), unlabelled), None
    if held_out is None and job.predictor.reads_inputs:
        job.context.note("The list of wrong labels rests on training dynamics. `nl audit` often finds more.")
    error_scores = ErrorScores.of_chunks(
        _posteriors(job, estimate, held_out, calibration), splits.labels[rows]
    )
    return LabelReport.of(data, rows, splits.labels[rows], error_scores, unlabelled), None


def _by_dynamics(job: Job, rows: Tensor) -> ErrorScores:
    """The running mean is split into p and T, as any model's predictions of the noisy labels are."""
    validated = job.validation.logits(job.strategy.predictors()) if len(job.validation) else ()
    logits = torch.cat([*(logits for _, logits in training_logits(job, None)), *validated]).cpu()
    task = Task(inputs=None, labels=job.splits.labels[rows], num_classes=job.context.num_classes)
    return ErrorScores.of_predictions(completed(OutOfFold(logits), task), task.labels)


def training_logits(job: Job, held_out: Tensor | None) -> Iterator[tuple[slice, Tensor]]:
    """In chunks: the held-out logits if there are any, and else the running mean."""
    if held_out is not None:
        yield slice(None), held_out
        return
    if job.dynamics.covers(len(job.train)):  # which spares a pass
        yield slice(None), job.context.running_logits()
        return
    done = 0
    for final in job.train.logits(job.strategy.predictors()):
        rows = slice(done, done + len(final))
        yield rows, job.dynamics.mean_logits(rows, final)
        done = rows.stop


@torch.no_grad()
def _posteriors(
    job: Job, estimate: Estimate, held_out: Tensor | None, calibration: Calibration
) -> Iterator[Tensor]:
    """As logits, a chunk at a time: the training samples, and then the validation samples by the final model."""
    own, networks, labels = job.strategy.transition(), job.strategy.predictors(), job.train.labels.cpu()
    constant = Transition(own.matrix.cpu() if own else estimate.matrix)
    evidence = None if own else estimate.evidence
    for rows, logits in training_logits(job, held_out):
        transition = constant if evidence is None else CachedColumns(evidence[rows])
        yield transition.posterior_logits(logits.cpu(), labels[rows])
    for batch in job.validation.in_order(job.validation.pass_size) if len(job.validation) else ():
        with evaluating(*networks):
            logits, transition = Model(networks, calibration=calibration)(batch.inputs).cpu(), constant
        if evidence is not None:
            with suppress(UsageError):  # it has T(x) for its training samples alone
                transition = Transition(unseen_transition(job.learners, batch.inputs).cpu())
        yield transition.posterior_logits(logits, batch.labels.cpu())


def _unlabelled_logits(job: Job) -> Tensor | None:
    if not len(ids := job.context.unlabelled):
        return None
    feed = attrs.evolve(job.train, rows=job.trainable.rows[ids], labels=job.trainable.labels[ids])
    return torch.cat([*feed.logits(job.strategy.predictors())]).cpu()
