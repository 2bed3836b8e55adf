"""What a utilizer promises."""

import torch
from torch import Tensor

from nlcore.api import CachedColumns, Transition
from nlcore.apps.own_loop.context import NeedsEngine
from nlcore.apps.own_loop.robust_loss import loss
from nlcore.testing.checks.methods import seed_repeats, short_run, trains, undone
from nlcore.testing.planted import CLASSES, FEATURES, FEW, PLANTED, Planted, blobs
from nlcore.testing.promises import Unchecked, Violation, promise, require
from nlcore.testing.runs import PROCESS_TOLERANCE, Run, watch
from nlcore.testing.trial import Trial


def _loss(run: Run, transition: Transition, rows: slice = slice(None), *, live: bool = False) -> Tensor:
    utilizer, (batch, output) = run.job.learners[0].utilizer, run.probe()
    assert utilizer
    logits = output.logits[rows].requires_grad_()
    return (utilizer.live_loss if live else utilizer.loss)(logits, batch[rows], transition)


def _planted(run: Run) -> Tensor:
    return PLANTED.to(run.job.hardware.device, copy=True)


@promise(after=trains, when=lambda utilizer: utilizer.reads != "matrix")
def reads_is_true(trial: Trial) -> None:
    run, reads = trial.shared(short_run), trial.declared().reads
    require(reads in ("nothing", "column"), f'reads is {reads!r}. Declare "nothing", "column" or "matrix".')
    whole, (batch, _) = Transition(_planted(run)), run.probe()
    if reads == "nothing":
        promised, remedy = Transition(torch.eye(CLASSES).to(whole.matrix)), '"column" or "matrix"'
    else:
        promised, remedy = CachedColumns(whole.column(batch.labels)), '"matrix"'
    message = f'It declares reads = "{reads}", but its loss uses more of T. Declare reads = {remedy}.'
    with undone(run.job):
        expected = _loss(run, whole)
    try:
        with undone(run.job):
            require(torch.allclose(_loss(run, promised), expected, atol=1e-6), message)
    except TypeError:  # cached columns have no matrix
        raise Violation(message) from None


@promise(after=seed_repeats, when=lambda utilizer: utilizer.reads != "nothing")
def takes_per_sample_t(trial: Trial) -> None:
    remedy = "T may be (B, K, K): use Transition's row, column and log_likelihood, which take both shapes."
    try:
        expanded = watch(trial.short_run(estimator=Planted(expanded=True)))
    except (RuntimeError, IndexError, TypeError) as error:
        raise Violation(f"It fails on a T for each sample ({error}). {remedy}") from None
    difference = trial.shared(short_run).learned.difference(expanded.learned, PROCESS_TOLERANCE)
    require(difference is None, f"A copy of the same T for each sample gives {difference}. {remedy}")


@promise(after=trains, when=lambda utilizer: utilizer.reads != "nothing")
def live_loss_reaches_t(trial: Trial) -> None:
    run = trial.shared(short_run)
    matrix = _planted(run).requires_grad_()
    with undone(run.job):
        (gradient,) = torch.autograd.grad(
            _loss(run, Transition(matrix), live=True), matrix, allow_unused=True
        )
    require(
        gradient is not None and gradient.isfinite().all() and gradient.any(),
        "live_loss sends T no finite gradient, so --revise could not learn. "
        "Add transition.fit(logits, batch.labels) to it, or keep the inherited live_loss.",
    )


@promise(after=trains)
def takes_one_sample(trial: Trial) -> None:
    run = trial.shared(short_run)
    remedy = "A strategy may select a single sample: avoid squeeze() and statistics that need two."
    try:
        with undone(run.job):
            value = _loss(run, Transition(_planted(run)), slice(1))
    except (RuntimeError, IndexError, ValueError) as error:
        raise Violation(f"It fails on a batch of one ({error}). {remedy}") from None
    require(value.isfinite(), f"Its loss on a batch of one is {value.item()}. {remedy}")


@promise(after=takes_one_sample)
def works_in_a_plain_loop(trial: Trial) -> None:
    """As `nlcore.loss`, where there is no network to call and no validation split."""
    samples, epochs = blobs(FEW).train, 4
    matrix = None if trial.declared().reads == "nothing" else PLANTED
    weights = torch.zeros(FEATURES, CLASSES).normal_(0, 0.1, generator=torch.Generator().manual_seed(0))
    try:
        criterion = loss(trial.plugin(), matrix, labels=samples.labels, epochs=epochs, batch_size=FEW)
        for _ in range(epochs):
            logits = (samples.inputs @ weights).requires_grad_()
            value = criterion(logits, samples.labels, torch.arange(FEW))
            (gradient,) = torch.autograd.grad(value, logits)
            require(gradient.isfinite().all(), "As nlcore.loss, it gives a gradient that is not finite.")
            weights -= 0.1 * samples.inputs.T @ gradient
    except NeedsEngine as error:
        raise Unchecked(f"nlcore.loss refuses it. {error}") from None
    except (AttributeError, TypeError, NotImplementedError) as error:
        raise Violation(
            f"It fails as nlcore.loss ({error}). Read only the logits, the batch, T and the context, in which "
            "validation_accuracy may be None."
        ) from None


CHECKS = (reads_is_true, takes_per_sample_t, live_loss_reaches_t, takes_one_sample)
