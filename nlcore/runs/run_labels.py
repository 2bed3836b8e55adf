"""A run's own list of wrong labels: Bayes' rule on its T and on the best p that it has without further work."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import attrs
import torch
from torch import Tensor

from nlcore.api import (
    Calibration,
    Learner,
    Model,
    OutOfFold,
    Task,
    Transition,
    UsageError,
    collect_logits,
    evaluating,
)
from nlcore.engine import Estimate, Job, Predictions, completed
from nlcore.runs.error_scores import ErrorScores
from nlcore.runs.label_report import LabelReport
from nlcore.runs.transitions import unseen_transitions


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
    task = Task(inputs=None, labels=job.splits.labels[rows], num_classes=job.context.num_classes)
    logits = collect_logits(chain(training_logits(job, None), validated), task.labels, task.num_classes)
    return ErrorScores.of_predictions(completed(OutOfFold(logits), task), task.labels)


def training_logits(job: Job, held_out: Tensor | None) -> Iterator[Tensor]:
    """For each batch of a pass: the held-out logits if there are any, and else the running mean."""
    size = job.train.pass_size
    batches = [slice(start, min(start + size, len(job.train))) for start in range(0, len(job.train), size)]
    if held_out is None and not job.dynamics.covers(len(job.train)):
        yield from map(job.dynamics.mean_or, job.train.logits(job.strategy.predictors()), batches)
        return
    table = job.context.running_logits() if held_out is None else held_out
    yield from (table[rows] for rows in batches)


def _training_evidence(job: Job) -> Iterator[Tensor]:
    """For each batch of a pass: the learners' mean evidence under their T(x)."""

    def own(learner: Learner) -> Iterator[Tensor]:
        assert learner.estimator
        for batch, output in job.context.outputs(learner.network):
            yield learner.estimator.transition(batch, output).evidence(batch)

    passes = [own(learner) for learner in job.learners if learner.estimator and learner.estimator.per_sample]
    return (torch.stack(each).mean(0).cpu() for each in zip(*passes, strict=True))


@torch.no_grad()
def _posteriors(
    job: Job, estimate: Estimate, held_out: Tensor | None, calibration: Calibration
) -> Iterator[Tensor]:
    """As logits, a chunk at a time: the training samples, and then the validation samples by the final model."""
    own, networks = job.strategy.transition(), job.strategy.predictors()
    constant = Transition(own.matrix.cpu() if own else estimate.matrix)
    varies = not own and estimate.variation is not None
    labels = job.train.labels.cpu().split(job.train.pass_size)
    evidence = _training_evidence(job) if varies else map(constant.column, labels)
    for logits, columns in zip(training_logits(job, held_out), evidence, strict=True):
        yield Transition.bayes(logits.cpu(), columns)
    for batch in job.validation.in_order(job.validation.pass_size) if len(job.validation) else ():
        with evaluating(*networks):
            logits = Model(networks, calibration=calibration)(batch.inputs).cpu()
            columns = constant.column(batch.labels.cpu())
        if varies:
            with suppress(UsageError):  # it has T(x) for its training samples alone
                transitions = unseen_transitions(job.learners, batch.inputs)
                columns = torch.stack([each.column(batch.labels) for each in transitions]).mean(0).cpu()
        yield Transition.bayes(logits, columns)


def _unlabelled_logits(job: Job) -> Tensor | None:
    if not len(ids := job.context.unlabelled):
        return None
    feed = attrs.evolve(job.train, rows=job.trainable.rows[ids], labels=job.trainable.labels[ids])
    return collect_logits(feed.logits(job.strategy.predictors()), feed.labels.cpu(), job.context.num_classes)
