"""Roughly what a job will cost."""

import math
import time
from typing import NamedTuple

import psutil
import torch
from torch import Tensor

from nlcore.api import Network, Panel, Predictor, Strategy, Trainable, table_bytes
from nlcore.engine.footprint import inspection_bytes
from nlcore.engine.job import Job
from nlcore.engine.optimisers import Optimisers
from nlcore.store import snapshot

_TABLES_HELD = 6  # of N x K, by a method that predicts every sample: logits, p, targets and their temporaries


class Step(NamedTuple):
    seconds: float
    resident_bytes: int
    activation_bytes: int


def timed_step(job: Job) -> Step:
    context, network = job.context, job.context.new_network().train()
    batch = next(job.train.in_order(context.batch_size))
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


def estimate(job: Job, step: Step) -> tuple[float, int]:
    """Seconds and peak bytes, from a plain step. Passes that a method adds between epochs are left out."""
    context = job.context
    steps = math.ceil((len(context.labels) + len(job.validation) / 3) / context.batch_size)
    widths = [max(1, sum(isinstance(t.module, Network) for t in stage.trains)) for stage in job.stages]
    epochs = sum(stage.epochs * width for stage, width in zip(job.stages, widths, strict=True))
    weights = sum(tensor.nbytes for tensor in snapshot.capture(job.owners).tensors.values())
    # Gradients, two moments, the best epoch, and the copy of them that a checkpoint takes.
    memory = (
        step.resident_bytes + 8 * weights + 2 * step.activation_bytes * max(widths) + job.transition_bytes
    )
    memory += _for_all_samples(job)
    return step.seconds * steps * epochs + job.prepared.seconds_for_features, memory


def _for_all_samples(job: Job) -> int:
    """Bytes of the tables that a method or its predictors keep beside the networks."""
    classes, count = job.context.num_classes, len(job.splits.labels)
    predicts = job.gives_t or type(job.strategy).before_epoch is not Strategy.before_epoch
    tables = _TABLES_HELD * table_bytes(count, classes) if predicts else 0
    reads_inputs = Panel.reads(job.context.input_shape)
    width = math.prod(job.context.input_shape) if reads_inputs else job.learners[0].network.width
    predictors = (each.plugin for each in job.config.with_parts() if isinstance(each.plugin, Predictor))
    # An estimator's own predictor is given a standardised copy of the inputs.
    needs = [
        each.bytes_needed(count, width, classes)
        + 4 * count * width * (each is not job.config.plugin("predictor"))
        for each in predictors
        if job.hardware.on_cpu
    ]
    searches = reads_inputs and job.hardware.on_cpu and job.settings.validation.near_copies
    return max([tables, *needs]) + (inspection_bytes(count, width) if searches else 0)
