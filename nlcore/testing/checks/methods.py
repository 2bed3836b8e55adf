"""What estimators, utilizers and strategies all promise."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from nlcore.api import discover
from nlcore.engine import MAIN_STAGE, Job, spread
from nlcore.store import snapshot
from nlcore.testing import planted
from nlcore.testing.checks.plugins import can_be_built
from nlcore.testing.promises import Unchecked, promise, require
from nlcore.testing.runs import PROCESS_TOLERANCE, Run, watch
from nlcore.testing.trial import Trial
from nlcore.testing.workers import run_in_processes

_MOST_INTERRUPTED_STAGES = 5
_EXTREME_LOGIT = 1000
_LEAST_ACCURACY = 0.85


def short_run(trial: Trial) -> Run:
    return watch(trial.short_run())


def long_run(trial: Trial) -> Run:
    return watch(trial.long_run())


@contextmanager
def undone(job: Job) -> Iterator[None]:
    """Starts from the same draws each time, and puts weights and state back afterwards."""
    before = snapshot.capture(job.owners).cloned()
    try:
        with job.hardware.own_generators():
            job.hardware.seed("contract")
            yield
    finally:
        snapshot.restore(job.owners, before, job.hardware.device)


@promise(after=can_be_built)
def trains(trial: Trial) -> None:
    snapshot.capture(trial.shared(short_run).job.owners)  # refuses state that no checkpoint could hold


@promise(after=trains)
def leaves_inputs_untouched(trial: Trial) -> None:
    run = trial.shared(short_run)
    job, changed = run.job, set(run.changed)
    if not job.context.labels.cpu().equal(job.splits.labels[job.splits.train_rows]):
        changed.add("context.labels")
    learner, (batch, output) = job.learners[0], run.probe()
    given = {"logits": output.logits, "features": output.features}
    before = copy.deepcopy(given)
    with undone(job):
        if learner.utilizer:
            transition = learner.transition(batch, output)
            given["T"], before["T"] = transition.matrix, transition.matrix.detach().clone()
            learner.utilizer.loss(output.logits, batch, transition.detach())
            if learner.estimator:
                learner.estimator.regulariser(batch, output, transition)
        changed |= {name for name, tensor in given.items() if not tensor.equal(before[name])}
    require(
        not changed,
        f"It writes to {' and '.join(sorted(changed))}, which other parts also read. Work on a clone.",
    )


@promise(after=trains)
def gradients_are_finite_at_extreme_logits(trial: Trial) -> None:
    run = trial.shared(short_run)
    job, batch = run.job, run.last_batch
    assert batch
    parameters = [
        p for module in snapshot.modules(job.owners) for p in module.parameters() if p.requires_grad
    ]
    for sign in (1, -1):  # sure and mostly right, then sure and wrong
        with undone(job):
            with torch.no_grad():
                for network in (learner.network for learner in job.learners):
                    scale = sign * _EXTREME_LOGIT / network(batch.inputs).logits.abs().max()
                    network.head.weight.mul_(scale)
                    network.head.bias.mul_(scale)
            loss = job.strategy.loss(batch)
            gradients = torch.autograd.grad(loss, parameters, allow_unused=True) if loss.requires_grad else ()
        require(
            all(tensor.isfinite().all() for tensor in (loss, *gradients) if tensor is not None),
            f"With logits up to {_EXTREME_LOGIT}, the loss or its gradient is not finite. Use log_softmax or "
            "Transition.log_likelihood, and clamp whatever goes into a logarithm, a power or a divisor.",
        )


@promise(after=trains)
def seed_repeats(trial: Trial) -> None:
    difference = trial.shared(short_run).difference(short_run(trial))
    require(
        difference is None,
        f"The same seed gives {difference}. Draw only from torch's global generator, not from numpy or "
        "random, and keep nothing on the class or in a module.",
    )


@promise(after=seed_repeats)
def ignores_clean_labels(trial: Trial) -> None:
    run = trial.shared(short_run)
    if oracles := run.result.record["oracles"]:
        raise Unchecked(f"It is a declared oracle ({', '.join(oracles)}).")
    scrambled = watch(trial.short_run(data=planted.with_scrambled_truth(planted.blobs(planted.FEW))))
    difference = run.difference(scrambled)
    require(
        difference is None,
        f"Scrambling the clean and test labels gives {difference}. Reach the truth only through "
        "context.oracle_transition or context.oracle_noise_rate, which mark the run as an oracle.",
    )


@promise(after=seed_repeats)
def resumes_exactly(trial: Trial) -> None:
    run = trial.shared(short_run)
    stages = [stage.name for stage in run.job.stages]
    names = [stages[index] for index in spread(len(stages), _MOST_INTERRUPTED_STAGES - 1).tolist()]
    stops: set[tuple[str | None, int]] = {(name, 1) for name in (*names, stages[-1], MAIN_STAGE)}
    stops.add((MAIN_STAGE, run.job.context.epochs - 1))  # for state that builds up late
    difference = run.difference(watch(trial.short_run(out=trial.folder / "resumed"), stops))
    require(
        difference is None,
        f"Stopping and resuming gives {difference}. Keep all that it learns or counts in fields declared "
        "with nlcore.state(): a resumed run repeats `setup`, but no other hook that has already run.",
    )


@promise(after=seed_repeats)
def two_processes_match_one(trial: Trial) -> None:
    run = trial.shared(short_run)
    alone = run.learned if run.job.hardware.on_cpu else run_in_processes(1, trial.short_run())[0]
    for learned in run_in_processes(2, trial.short_run()):
        difference = alone.difference(learned, PROCESS_TOLERANCE)
        require(
            difference is None,
            f"Two processes give {difference}. Compute on the whole batch as it is handed over, call networks "
            "only as network(inputs), and let nothing depend on the rank or the process.",
        )


def _passes_t_on(plugin: Any) -> bool:
    return bool(plugin.reads != "nothing" if plugin.kind == "utilizer" else plugin.utilizer != "unused")


@promise(after=seed_repeats, when=_passes_t_on)
def t_affects_training(trial: Trial) -> None:
    if trial.subject.kind == "utilizer":
        partners, remedy = dict[str, Any](), 'Use the transition, or declare reads = "nothing".'
    else:
        partners = {"utilizer": discover().default("utilizer for an estimator")}
        remedy = 'Train on learner.loss(batch, output), or declare utilizer = "unused".'
    first, second = (
        watch(trial.short_run(estimator=planted.Planted(misleading=misleading), **partners)).result.model
        for misleading in (False, True)
    )
    require(
        not all(map(torch.equal, first.parameters(), second.parameters())),
        f"Two different T give the same weights, so a user's --estimator would be ignored. {remedy}",
    )


@promise(after=trains)
def learns_easy_classes(trial: Trial) -> None:
    accuracy = trial.shared(long_run).result.test_accuracy or 0
    require(
        accuracy >= _LEAST_ACCURACY,
        f"It reaches {accuracy:.0%} on three well-separated classes with 24% wrong labels, where "
        f"{_LEAST_ACCURACY:.0%} is easy. Check the loss's sign, and that no detach cuts it from the logits.",
    )


CHECKS = (
    trains,
    leaves_inputs_untouched,
    gradients_are_finite_at_extreme_logits,
    seed_repeats,
    ignores_clean_labels,
    resumes_exactly,
    two_processes_match_one,
)
LEARNING = (t_affects_training, learns_easy_classes)
