"""Puts a job together: a new one, an interrupted one, or one that is only planned."""

import time
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Unpack

import attrs
import torch

from nlcore.api import Data
from nlcore.config import AnyPath, Arguments, Choices, Request, choose, resolve
from nlcore.engine import Recorder, cost, quantity_warnings, require_trackers
from nlcore.engine.consensus import with_consensus
from nlcore.engine.hardware import Hardware
from nlcore.engine.job import Job
from nlcore.engine.observer import Observer, Silent
from nlcore.engine.preparing import load_data, prepare
from nlcore.runs.backbone_trial import with_best_backbone
from nlcore.runs.loading import load
from nlcore.runs.training import Recording, train
from nlcore.store import CONFIG, Checkpoint, Plan, Result, RunFolder, Snapshot, snapshot


def run(**arguments: Unpack[Arguments]) -> Result:
    """Train a classifier.

    Args:
        arguments: The flags of `nl run`, with `set` as a dict. Without `out`, nothing is written. `data`,
            `noise`, `estimator`, `utilizer`, `strategy` and `backbone` also take instances.

    Example:
        nlcore.run(data="rows.csv", epochs=10, set={"train.lr": 0.01}, out="runs/first").test_accuracy
    """
    return train_new(arguments, Observer())


def resume(out: AnyPath, /, **parts: Unpack[Arguments]) -> Result:
    """Go on with an interrupted run, from its last checkpoint.

    Args:
        out: The run's folder.
        parts: Any of its plugins, its data or its backbone that was an unregistered object, as `run` took it;
            and `device`.

    Example:
        nlcore.resume("runs/first", utilizer=MyLoss())
    """
    return train_interrupted(Path(out), parts, Observer())


def plan(**arguments: Unpack[Arguments]) -> Plan:
    """What `run` would do and roughly what it would cost, without training.

    Args:
        arguments: As for `run`.

    Example:
        nlcore.plan(data="photos").seconds
    """
    hardware = Hardware(arguments.get("device"))
    if out := arguments.get("out"):
        RunFolder(Path(out)).require_unused()
    with hardware.session():
        job = assemble(choose(Request.of(arguments)), hardware, Silent(), dry=True)
        seconds, memory = cost.estimate(job, cost.timed_step(job))
    planned = job.plan()
    return attrs.evolve(
        planned, notes=(*planned.notes, *job.progress.warnings), seconds=seconds, memory=memory
    )


def assemble(
    choices: Choices,
    hardware: Hardware,
    observer: Observer,
    checkpoint: Checkpoint | None = None,
    *,
    dry: bool = False,
    data: Data | None = None,
) -> Job:
    """`data` is the chosen source's, if a bench has loaded it. Its methods share a backbone, so none is tried."""
    if checkpoint and checkpoint.origin:
        # The backbone goes on with the revision and the settings that it read.
        state = Snapshot(values=checkpoint.origin.backbone_state)
        snapshot.restore({"backbone": choices.plugin("backbone")}, state, torch.device("cpu"))
    observer = observer if hardware.is_main else Silent()
    if data is None:
        data = load_data(choices, hardware)
        choices = with_best_backbone(choices, data, hardware, observer, dry)
    config = resolve(choices, data, hardware.on_cpu, hardware.best_precision)
    require_trackers(config.settings.train.trackers)
    prepared = prepare(config, data, hardware, observer, dry=dry)
    prepared = with_consensus(
        prepared, hardware, config.run.seed, None if dry else config.plugin("predictor")
    )
    job = Job(config, prepared, hardware, observer, checkpoint.progress if checkpoint else None)
    for warning in quantity_warnings(job.splits.data, job.splits.labels):
        job.context.warn(warning)
    return job


def train_new(arguments: Mapping[str, Any], observer: Observer, recorder: Recording = Recorder) -> Result:
    started, request, hardware = time.perf_counter(), Request.of(arguments), Hardware(arguments.get("device"))
    folder = RunFolder(Path(out)) if (out := arguments.get("out")) else None
    if folder:
        hardware.on_main(folder.require_unused)
    with hardware.session(), folder or nullcontext():
        job = assemble(choose(request), hardware, observer)
        job.observer.planned(job.plan())
        if folder:
            hardware.on_main(lambda: folder.create(job.config.tables()))
        return train(job, folder, None, started, recorder=recorder)


def train_interrupted(
    out: Path, parts: Mapping[str, Any], observer: Observer, recorder: Recording = Recorder
) -> Result:
    started, folder, hardware = time.perf_counter(), RunFolder(out), Hardware(parts.get("device"))
    folder.require_run()
    if folder.finished:
        observer.noted(f"The run in {out} had already finished.")
        objects = {kind: parts.get(kind) for kind in ("backbone", "estimator")}
        return load(out, **{kind: each for kind, each in objects.items() if not isinstance(each, str)})
    with hardware.session(), folder:
        hardware.on_main(folder.lock)
        checkpoint = hardware.on_main(folder.read_checkpoint)
        job = assemble(choose(Request.of({**parts, "config": out / CONFIG})), hardware, observer, checkpoint)
        job.observer.planned(job.plan())
        return train(job, folder, checkpoint, started, recorder=recorder)
