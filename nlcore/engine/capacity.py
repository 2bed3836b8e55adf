"""Whether a job fits, and roughly what it will cost."""

import math
import time
from typing import TYPE_CHECKING, NamedTuple

import psutil
import torch
from torch import Tensor

from nlcore import defaults
from nlcore.data import Data
from nlcore.engine import snapshot
from nlcore.engine.optimisers import Optimisers
from nlcore.errors import UsageError
from nlcore.network import Network
from nlcore.stage import Trainable
from nlcore.table import MOST_ROWS

if TYPE_CHECKING:
    from nlcore.engine.job import Job

MOST_CLASSES = 10_000


def require_within_limits(data: Data) -> None:
    if len(data.train) > MOST_ROWS:
        raise UsageError(
            f"The data has {len(data.train):,} samples, and nl takes up to {MOST_ROWS:,}. Use a part."
        )
    if (count := len(data.classes)) > MOST_CLASSES:
        raise UsageError(
            f"The data has {count:,} classes, and nl takes up to {MOST_CLASSES:,}. "
            "Check that the labels are classes, and not ids or measurements."
        )


def _transition_bytes(job: "Job") -> int:
    learner = job.learners[0]
    if learner.estimator is None:
        return 0
    copies = 6  # T itself, and what its gradient and its optimiser hold
    if learner.estimator.per_sample:
        copies *= job.context.batch_size
        if "true T" not in job.context._progress.oracles:
            copies += 8 * learner.network.head.in_features  # a head with K x K outputs
    return 4 * job.context.num_classes**2 * copies * len(job.learners)


def require_room_for_transition(job: "Job") -> None:
    estimator, needed = job.learners[0].estimator, _transition_bytes(job)
    if estimator and needed > job.hardware.memory:
        what, remedy = "A T", f"a utilizer that needs none, such as {defaults.UTILIZER_FOR_A_STRATEGY}"
        if estimator.per_sample:
            what, remedy = (
                "A per-sample T",
                f"one T for all samples, as with --estimator {defaults.ESTIMATOR}",
            )
        raise UsageError(
            f"{what} over {job.context.num_classes:,} classes needs about {needed / 1e9:,.0f} GB, and this "
            f"device has {job.hardware.memory / 1e9:,.0f} GB. Use {remedy}."
        )


class Step(NamedTuple):
    seconds: float
    resident_bytes: int
    activation_bytes: int


def timed_step(job: "Job") -> Step:
    context, network = job.context, job.context.new_network().train()
    batch = next(context._train.in_order(context.batch_size))
    optimisers = Optimisers([Trainable(network)], context.optimiser, job.hardware)
    saved: dict[int, int] = {}

    def weigh(tensor: Tensor) -> Tensor:
        saved[tensor.data_ptr()] = tensor.nbytes
        return tensor

    def step() -> float:
        started = time.perf_counter()
        loss = torch.nn.functional.cross_entropy(network(batch.inputs).logits, batch.labels)
        optimisers.step(loss, 0.5)
        loss.item()
        return time.perf_counter() - started

    resident = psutil.Process().memory_info().rss
    if job.hardware.device.type == "cuda":
        resident = torch.cuda.memory_allocated(job.hardware.device)
    with torch.autograd.graph.saved_tensors_hooks(weigh, lambda tensor: tensor):
        step()
    return Step(sorted(step() for _ in range(3))[1], resident, sum(saved.values()))


def estimate(job: "Job", step: Step) -> tuple[float, int]:
    """Seconds and peak bytes, from a plain step. Passes that a method adds between epochs are left out."""
    context = job.context
    steps = math.ceil((len(context.labels) + len(context._validation) / 3) / context.batch_size)
    widths = [max(1, sum(isinstance(t.module, Network) for t in stage.trains)) for stage in job.stages]
    epochs = sum(stage.epochs * width for stage, width in zip(job.stages, widths, strict=True))
    weights = sum(tensor.nbytes for tensor in snapshot.capture(job.owners).tensors.values())
    # Gradients, two moments, the best epoch, and the copy of them that a checkpoint takes.
    memory = (
        step.resident_bytes + 8 * weights + 2 * step.activation_bytes * max(widths) + _transition_bytes(job)
    )
    return step.seconds * steps * epochs + job.seconds_for_features, memory
