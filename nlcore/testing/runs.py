"""Real runs, watched from the inside, and how two of them are compared."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import torch
from torch import Tensor

from nlcore.api import Batch, Stage, UsageError
from nlcore.config import KINDS
from nlcore.engine import MAIN_STAGE, Job, Recorder, Silent, offline
from nlcore.runs import train_interrupted, train_new
from nlcore.store import Result, Snapshot
from nlcore.testing.promises import Unchecked, require

PROCESS_TOLERANCE = 1e-4
_PROBED_SAMPLES = 17


@contextmanager
def sandbox() -> Iterator[None]:
    """No downloads, one thread, and the caller's random state left as it was."""
    refusal = Unchecked("It needs a download, which the contract never starts. Use it once, then check it.")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with (
            offline(refusal),
            torch.random.fork_rng(devices=[]),
            torch.enable_grad(),
        ):
            yield
    finally:
        torch.set_num_threads(threads)


def is_refusal(error: BaseException) -> bool:
    """Whether the plugin itself declined the job. nlcore's own complaints are about the plugin."""
    *_, (innermost, _line) = traceback.walk_tb(error.__traceback__)
    module = innermost.f_globals.get("__name__", "")
    return isinstance(error, UsageError) and not module.startswith("nlcore.")


def unchecked(refusal: BaseException) -> Unchecked:
    return Unchecked(
        f"It refuses the contract's job: {refusal} (If it needs files, name them in its options, "
        "or have its example_options write small ones.)"
    )


@attrs.frozen(eq=False)
class Learned:
    """What two runs must agree on."""

    tensors: dict[str, Tensor]
    losses: list[tuple[str, int, float]]

    @classmethod
    def of(cls, result: Result) -> "Learned":
        tensors = dict(result.model.state_dict())
        if result.transition is not None:
            tensors["T"] = result.transition
        return cls(tensors, [(line["stage"], line["epoch"], line["loss"]) for line in result.metrics])

    def difference(self, other: "Learned", tolerance: float) -> str | None:
        """A phrase that says how far apart they are, or None if they agree."""
        if [line[:2] for line in self.losses] != [line[:2] for line in other.losses]:
            return "other stages or epochs"
        if self.tensors.keys() != other.tensors.keys():
            return "other networks"
        gaps = [
            (tensor.double() - other.tensors[name].double()).abs().flatten()
            for name, tensor in self.tensors.items()
        ]
        if (gap := float(torch.cat(gaps).max())) <= tolerance:
            return None
        phrase = f"weights or a T that differ by {gap:.2g}"
        for (stage, epoch, first), (_, _, second) in zip(self.losses, other.losses, strict=True):
            if abs(first - second) > tolerance:
                return f"{phrase}, with losses that part in epoch {epoch} of the stage '{stage}'"
        return phrase


@attrs.define(eq=False)
class Run:
    result: Result = attrs.field(init=False)
    job: Job = attrs.field(init=False)
    transitions: list[Tensor] = attrs.Factory(list)
    """The first network's T for `probe`, after each epoch of the main stage."""
    changed: set[str] = attrs.Factory(set)
    """The fields of a batch that a step wrote to."""
    last_batch: Batch | None = None
    """Of the main stage."""

    @property
    def learned(self) -> Learned:
        return Learned.of(self.result)

    def difference(self, other: "Run") -> str | None:
        """Only a CPU repeats itself bit for bit."""
        return self.learned.difference(other.learned, 0 if self.job.hardware.on_cpu else PROCESS_TOLERANCE)

    def probe(self) -> Any:
        """A few training samples, and the first network's output for them."""
        ids = torch.arange(min(_PROBED_SAMPLES, len(self.job.context.labels)))
        return next(self.job.context.outputs(self.job.learners[0].network, ids))


class _Interrupted(BaseException):
    pass


class _Watcher(Recorder):
    """Saves where the run is to be stopped, and not by the clock, and then stops it."""

    def __init__(self, run: Run, stops: set[tuple[str | None, int]], job: Job, *rest: Any) -> None:
        super().__init__(job, *rest)
        self._run, self._stops, run.job = run, stops, job
        job.stages[:] = [attrs.evolve(stage, loss=partial(self._step, stage)) for stage in job.stages]

    def _step(self, stage: Stage, batch: Batch) -> Tensor:
        before = {name: getattr(batch, name).clone() for name in ("inputs", "labels", "ids")}
        loss = stage.loss(batch)
        require(
            isinstance(loss, Tensor) and loss.ndim == 0,
            f"The loss of the stage '{stage.name}' is no scalar tensor. Return the mean over the batch.",
        )
        self._run.changed |= {
            f"batch.{n}" for n, value in before.items() if not value.equal(getattr(batch, n))
        }
        if stage.name == MAIN_STAGE:
            self._run.last_batch = batch
        return loss

    def epoch_ended(self, metrics: dict[str, Any]) -> None:
        super().epoch_ended(metrics)
        if metrics["stage"] == MAIN_STAGE and (estimator := self._job.learners[0].estimator):
            with torch.no_grad():
                self._run.transitions.append(estimator.transition(*self._run.probe()).matrix.cpu().clone())

    def checkpoint_is_due(self) -> bool:
        return (self._job.progress.stage, self._job.progress.epochs_done) in self._stops

    def save(self, parts: dict[str, Snapshot]) -> None:
        super().save(parts)
        raise _Interrupted


def watch(arguments: Mapping[str, Any], stops: set[tuple[str | None, int]] | None = None) -> Run:
    """Train. After each (stage, epoch) of `stops`, all is dropped and the run is resumed from its folder."""
    run = Run()
    parts = {kind: value for kind, value in arguments.items() if kind in KINDS}
    watcher = partial(_Watcher, run, stops or set())
    advance: Callable[[], Result] = partial(train_new, arguments, Silent(), watcher)
    while True:
        try:
            run.result = advance()
            return run
        except _Interrupted:
            # The config names what a strategy such as `auto` stood for.
            if type(run.job.strategy) is not type(parts.get("strategy")):
                parts.pop("strategy", None)
            advance = partial(train_interrupted, Path(arguments["out"]), parts, Silent(), watcher)
        except UsageError as error:
            if is_refusal(error) and not hasattr(run, "job"):
                raise unchecked(error) from None
            raise
