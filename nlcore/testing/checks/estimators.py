"""What an estimator promises."""

import torch
from torch import Tensor

from nlcore.api import Estimator, fault_of
from nlcore.testing import planted
from nlcore.testing.checks.methods import long_run, short_run, trains, undone
from nlcore.testing.planted import CLASSES, PLANTED
from nlcore.testing.promises import Unchecked, Violation, promise, require
from nlcore.testing.runs import watch
from nlcore.testing.trial import Trial

_ORIENTATION = "Rows must be clean classes and columns noisy labels."
_IDENTITY_ERROR = float((torch.eye(CLASSES) - PLANTED).abs().sum()) / CLASSES


def require_stochastic(matrix: Tensor) -> None:
    if fault := fault_of(matrix):
        raise Violation(fault)


@promise(after=trains)
def rows_sum_to_one(trial: Trial) -> None:
    run = trial.shared(short_run)
    estimator = run.job.learners[0].estimator
    assert estimator
    with undone(run.job):
        last = estimator.transition(*run.probe()).matrix.detach().clone()
    for matrix in (*run.transitions, last):
        require_stochastic(matrix)


@promise(after=trains)
def per_sample_is_true(trial: Trial) -> None:
    run = trial.shared(short_run)
    estimator, (batch, _) = run.job.learners[0].estimator, run.probe()
    assert estimator
    expected = (len(batch), CLASSES, CLASSES) if estimator.per_sample else (CLASSES, CLASSES)
    for matrix in run.transitions:
        require(
            matrix.shape == expected,
            f"It declares per_sample = {estimator.per_sample}, so T must be {expected} for {len(batch)} samples "
            f"of {CLASSES} classes, but it is {tuple(matrix.shape)}. Change per_sample, or the shape.",
        )


@promise(after=trains, when=lambda estimator: estimator.frozen)
def frozen_is_true(trial: Trial) -> None:
    run = trial.shared(short_run)
    estimator, (batch, output) = run.job.learners[0].estimator, run.probe()
    assert estimator
    remedy = "nl may cache a frozen T and never call the estimator again. Declare frozen = False."
    require(
        all(torch.allclose(matrix, run.transitions[0], atol=1e-6) for matrix in run.transitions),
        f"It declares frozen, but T changes in the main stage. {remedy}",
    )
    with undone(run.job):
        penalty = estimator.regulariser(batch, output, estimator.transition(batch, output))
    require(penalty == 0, f"It declares frozen, but has a regulariser. {remedy}")


@promise(after=rows_sum_to_one)
def recovers_planted_t(trial: Trial) -> None:
    run = trial.shared(long_run)
    estimator = run.job.learners[0].estimator
    error, matrix = run.result.transition_error, run.result.transition
    assert estimator
    assert error is not None
    assert matrix is not None
    remedy = "Correct the estimate, or declare the tolerance that it can keep."
    require(
        error <= estimator.tolerance,
        f"Its T error on planted noise is {error:.2f}, above its tolerance of {estimator.tolerance}. "
        f"{_compared(matrix)} {_ORIENTATION if _lead_on_transpose(matrix) < 0 else remedy}",
    )


@promise(after=rows_sum_to_one)
def t_is_not_transposed(trial: Trial) -> None:
    matrix = trial.shared(long_run).result.transition
    assert matrix is not None
    require(
        _lead_on_transpose(matrix) > 0,
        f"Its T is no nearer the planted one than its transpose. {_compared(matrix)} {_ORIENTATION}",
    )


@promise(after=t_is_not_transposed)
def finds_the_asymmetry(trial: Trial) -> None:
    """Whatever tolerance it declares."""
    matrix = trial.shared(long_run).result.transition
    assert matrix is not None
    planted_lead, lead = ((each - each.T)[PLANTED > PLANTED.T] for each in (PLANTED, matrix))
    require(
        (lead > planted_lead / 2).all(),
        f"Each class is mistaken for one other, and its T shows less than half of that. {_compared(matrix)} "
        "Fit T against predictions that have not memorised the labels.",
    )


@promise(after=finds_the_asymmetry)
def beats_the_identity(trial: Trial) -> None:
    """Whatever tolerance it declares."""
    result = trial.shared(long_run).result
    assert result.transition_error is not None
    assert result.transition is not None
    require(
        result.transition_error < _IDENTITY_ERROR,
        f"Its T error on planted noise is {result.transition_error:.2f}, and the identity's is "
        f"{_IDENTITY_ERROR:.2f}. {_compared(result.transition)} Correct the estimate: no tolerance admits it.",
    )


def _may_vary(estimator: Estimator) -> bool:
    return type(estimator).per_sample not in (Estimator.per_sample, False)


@promise(after=per_sample_is_true, when=_may_vary)
def beats_the_best_constant_t(trial: Trial) -> None:
    run = watch(trial.long_run(planted.two_sided(planted.MANY), noise=planted.TwoSides()))
    error, variation = run.result.transition_error, run.result.record["transition_variation"]
    if variation is None:
        raise Unchecked("With these options it gives one T for all samples.")
    require(
        error is not None and error < 0.95 * planted.BEST_CONSTANT_ERROR,
        f"On a planted T(x) its error is {error:.2f}, where the best constant T has {planted.BEST_CONSTANT_ERROR}. "
        f"Its rows vary by {variation:.2f}, and the true ones by 0.4. Let T(x) learn faster, against a p that did "
        "not train on the sample, as context.cross_fit gives it; or declare per_sample = False.",
    )


def _lead_on_transpose(matrix: Tensor) -> float:
    return round(float((matrix - PLANTED.T).abs().sum() - (matrix - PLANTED).abs().sum()), 3)


def _compared(matrix: Tensor) -> str:
    found, planted = (each.double().round(decimals=2).tolist() for each in (matrix, PLANTED))
    return f"It gives {found}; the planted T is {planted}."


CHECKS = (
    rows_sum_to_one,
    per_sample_is_true,
    frozen_is_true,
    recovers_planted_t,
    t_is_not_transposed,
    finds_the_asymmetry,
    beats_the_identity,
    beats_the_best_constant_t,
)
