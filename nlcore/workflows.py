"""Run, resume, plan and load. The CLI calls these same functions."""

import copy
import platform
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, Unpack, cast

import attrs
import torch
from torch import nn

from nlcore.auditing import issues
from nlcore.chooser import Chooser
from nlcore.engine import capacity
from nlcore.engine.checkpoint import Checkpoint
from nlcore.engine.hardware import Hardware
from nlcore.engine.job import Job
from nlcore.engine.loop import Loop
from nlcore.engine.recorder import Recorder, require_trackers
from nlcore.engine.scoring import Scorer
from nlcore.engine.warm_up import SharedWarmUp
from nlcore.errors import TrainingError, UsageError
from nlcore.folder import CONFIG, ISSUES, MODEL, REPORT, RunFolder
from nlcore.model_file import ModelFile
from nlcore.network import Encoder, Model
from nlcore.observer import Observer, Silent
from nlcore.report.run import run_page
from nlcore.request import FORMAT_VERSION, AnyPath, Arguments, Parts, Request
from nlcore.results import Plan, Result
from nlcore.sources import Backbone

# What a run that moves to another machine may need changed in its config.toml.
_MAY_CHANGE = ("run.data", "run.labels", "data.workers", "train.precision", "train.compile", "train.trackers")


def run(**arguments: Unpack[Arguments]) -> Result:
    """Train. The arguments are the flags of `nl run`, with `set` as a dict; without `out`, nothing is written.

    `data`, `noise`, `estimator`, `utilizer`, `strategy` and `backbone` also take instances.
    """
    return start(arguments, Observer())


def resume(out: AnyPath, /, **parts: Unpack[Parts]) -> Result:
    """Go on with an interrupted run. Any part that was an unregistered instance must be passed again."""
    return carry_on(Path(out), parts, Observer())


def plan(**arguments: Unpack[Arguments]) -> Plan:
    """What `run` would do with these arguments and roughly what it would cost, without training."""
    hardware = Hardware()
    if out := arguments.get("out"):
        RunFolder(Path(out)).require_unused()
    with hardware.own_generators():
        job = Job(Request.of(arguments), hardware, Silent(), dry=True)
        require_trackers(job.settings.train.trackers)
        seconds, memory = capacity.estimate(job, capacity.timed_step(job))
    return attrs.evolve(job.plan(), seconds=seconds, memory=memory)


def load(out: AnyPath, /, *, backbone: Backbone | nn.Module | None = None) -> Result:
    """A finished run's model, class names, T and figures. `backbone` is for an unregistered one."""
    folder = RunFolder(Path(out))
    return _result(
        read_model(folder, backbone), folder, *folder.read_results(), issues.read(folder.path / ISSUES)
    )


def read_model(folder: RunFolder, backbone: Backbone | nn.Module | None) -> ModelFile:
    folder.require_run()
    if not folder.finished:
        raise UsageError(f"The run in {folder.path} has not finished. Finish it with `nl resume`.")
    request = Request.of({"config": folder.path / CONFIG, "backbone": backbone})
    chooser, head = Chooser(request), request.named("head")
    return ModelFile.read(
        folder.path / MODEL,
        chooser.choose(Backbone, ""),
        chooser.create(Backbone, head, {}) if head else None,
    )


def start(arguments: Arguments, observer: Observer) -> Result:
    started = time.perf_counter()
    request, hardware = Request.of(arguments), Hardware()
    folder = RunFolder(Path(out)) if (out := arguments.get("out")) else None
    if folder:
        hardware.on_main(folder.require_unused)
    with session(hardware, folder):
        job = _announced_job(request, hardware, observer)
        if folder:
            hardware.on_main(lambda: folder.create(job.config.tables()))
        return train(job, folder, None, started)


def carry_on(out: Path, parts: Parts, observer: Observer) -> Result:
    started = time.perf_counter()
    folder, hardware = RunFolder(out), Hardware()
    folder.require_run()
    if folder.finished:
        observer.noted(f"The run in {out} had already finished.")
        backbone = parts.get("backbone")
        return load(out, backbone=backbone if isinstance(backbone, Backbone | nn.Module) else None)
    with session(hardware, folder):
        hardware.on_main(folder.lock)
        checkpoint = hardware.on_main(folder.read_checkpoint)
        job = _announced_job(
            Request.of({**cast(Arguments, parts), "config": out / CONFIG}), hardware, observer
        )
        return train(job, folder, checkpoint, started)


@contextmanager
def session(hardware: Hardware, folder: RunFolder | None) -> Iterator[None]:
    try:
        with hardware.own_generators(), torch.enable_grad():
            yield
    except torch.OutOfMemoryError as error:
        raise TrainingError("The device ran out of memory. Lower --batch-size or --image-size.") from error
    finally:
        if folder:
            folder.unlock()


def _announced_job(request: Request, hardware: Hardware, observer: Observer) -> Job:
    job = Job(request, hardware, observer if hardware.is_main else Silent())
    require_trackers(job.settings.train.trackers)
    job.observer.planned(job.plan())
    return job


def train(
    job: Job,
    folder: RunFolder | None,
    checkpoint: Checkpoint | None,
    started: float,
    warm_ups: Path | None = None,
) -> Result:
    """Runs that name the same folder of `warm_ups` do each warm-up once."""
    fingerprint, code = job.given.fingerprint() if folder else 0, job.config.code_checksums()
    shared = SharedWarmUp(warm_ups, job, fingerprint) if warm_ups and job.warm_up_recipe else None
    if checkpoint:
        _require_same_job(job, checkpoint, fingerprint)
        job.context._progress = checkpoint.progress
    progress = job.context._progress
    writable = folder if job.hardware.is_main else None
    if writable:
        writable.reset_metrics(progress.metrics)
        job.observer.folder_opened(writable.path)
    scorer, recorder = Scorer(job), Recorder(job, writable, fingerprint, started)
    try:
        Loop(job, scorer, recorder).run(checkpoint, shared)
    finally:
        recorder.close()
    transition, error = scorer.transition()
    accuracy, per_class = scorer.test_results()
    suspects = issues.of_run(job)
    record = _record(job, accuracy, error) | {"seconds": round(recorder.seconds, 2), "per_class": per_class}
    record |= {"data_checksum": fingerprint or None, "code_checksums": code}
    data = job.given.data
    saved = ModelFile(_portable_model(job), data.classes, data.train.shape, data.columns, transition)
    if writable:
        writable.write(MODEL, lambda path: saved.write(path, job.config.backbone))
        if transition is not None:
            writable.write_transition(transition, saved.classes)
        if suspects:
            issues.write(suspects, writable)
        writable.write_text(REPORT, run_page(record, progress.metrics, saved.classes, transition))
        writable.finish(record)
    return _result(saved, folder, record, progress.metrics, suspects)


def _require_same_job(job: Job, checkpoint: Checkpoint, fingerprint: int) -> None:
    if checkpoint.fingerprint != fingerprint:
        raise UsageError(
            f"The data ({job.config.label(job.config.source)}) or its labels have changed since this run began. "
            "Put the original back, or start a new run."
        )
    tables = job.config.tables()
    for section, before in checkpoint.config.items():
        for name, value in before.items() if isinstance(before, dict) else ():
            movable = f"{section}.{name}" in _MAY_CHANGE or name == "data_dir"
            if not movable and tables.get(section, {}).get(name, value) != value:
                raise UsageError(
                    f"{section}.{name} was {value} when this run began, and has been changed in {CONFIG}. "
                    "Put it back, or start a new run."
                )


def _portable_model(job: Job) -> Model:
    model = copy.deepcopy(Model(job.strategy.predictors(), job.frozen))
    for module in model.modules():
        if isinstance(module, Encoder):
            module._execute = None
    return model.cpu().eval()


def _record(job: Job, accuracy: float | None, transition_error: float | None) -> dict[str, Any]:
    progress, truth = job.context._progress, job.splits.truth
    return {
        "format_version": FORMAT_VERSION,
        **job.config.labels(),
        "head": job.config.head and job.config.label(job.config.head),
        "seed": job.config.seed,
        "test_accuracy": accuracy,
        "test_accuracy_last": accuracy
        if progress.test_accuracy_last is None
        else progress.test_accuracy_last,
        "validation_accuracy": job.context.validation_accuracy(job.strategy.predictors()),
        "chosen_epoch": progress.chosen_epoch,
        "chosen_by": progress.chosen_by,
        "transition_error": transition_error,
        "noise_rate": truth.rate if truth else None,
        "nominal_noise_rate": truth.nominal_rate if truth else None,
        "oracles": progress.oracles,
        "notes": progress.notes,
        "warnings": progress.warnings,
        "processes": job.hardware.processes,
        "versions": versions(),
        "hardware": {**job.hardware.describe(), "precision": job.settings.train.precision},
    }


def versions() -> dict[str, str]:
    packages = {name: metadata.version(name) for name in ("nlcore", "torch", "timm", "accelerate")}
    return {"python": platform.python_version(), **packages}


def _result(
    saved: ModelFile,
    folder: RunFolder | None,
    record: Mapping[str, Any],
    metrics: Sequence[Mapping[str, Any]],
    suspects: issues.Issues | None,
) -> Result:
    figures = ("test_accuracy", "test_accuracy_last", "transition_error", "noise_rate", "seconds")
    return Result(
        model=saved.model,
        classes=tuple(saved.classes),
        transition=saved.transition,
        issues=suspects,
        out=folder.path if folder else None,
        record=record,
        metrics=tuple(metrics),
        **{name: record[name] for name in figures},
    )
