"""`nl audit`: which labels are wrong, and what each should be."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import psutil
import torch
from torch import Tensor, nn

from nlcore import defaults
from nlcore.adapters import encode_labels
from nlcore.auditing import folds, issues
from nlcore.auditing.findings import Audit, judge
from nlcore.auditing.held_out import HeldOut, cross_validate
from nlcore.auditing.outside import read_probabilities
from nlcore.config import Config, has_weights
from nlcore.data import Data, Samples, ids_of
from nlcore.engine.hardware import Hardware
from nlcore.engine.job import Job, loaded
from nlcore.errors import UsageError
from nlcore.folder import REPORT, RunFolder
from nlcore.methods import Estimator, Utilizer
from nlcore.observer import Observer
from nlcore.report.audit import audit_page
from nlcore.request import FORMAT_VERSION, PRESET, AnyPath, Arguments, Request
from nlcore.sources import Backbone
from nlcore.workflows import session, versions

_FEWEST_SAMPLES = 2 * folds.FOLDS
_TABLES_HELD = 8  # of N x K, at once


def audit(
    data: Any,
    labels: Any = None,
    /,
    *,
    probs: Any = None,
    label_column: str | None = None,
    data_dir: AnyPath | None = None,
    skip_broken: bool | None = None,
    backbone: str | Backbone | nn.Module | None = None,
    image_size: int | None = None,
    estimator: str | Estimator | None = None,
    utilizer: str | Utilizer | None = None,
    seed: int | None = None,
    set: Mapping[str, object] | None = None,
    out: AnyPath | None = None,
) -> Audit:
    """Find wrong labels: `audit(inputs, labels)` on arrays, or `audit(data)` on anything that `run` reads.

    The keywords are the flags of `nl audit`. `probs` may be an array, and with it the inputs may be None.
    """
    classes = None
    if labels is not None:
        classes, positions = encode_labels(labels)
        if data is None and probs is None:
            raise UsageError("An audit needs inputs or probs. Give one of them beside the labels.")
        inputs = np.zeros((len(positions), 1)) if data is None else data
        inputs = inputs.toarray() if hasattr(inputs, "toarray") else inputs
        data = Data(Samples(inputs if isinstance(inputs, Tensor) else np.asarray(inputs), positions), classes)
    elif data is None or isinstance(data, np.ndarray | Tensor | list):
        raise UsageError("An audit of arrays needs their labels: audit(inputs, labels).")
    arguments: Arguments = {
        "data": data, "label_column": label_column, "data_dir": data_dir, "skip_broken": skip_broken,
        "backbone": backbone, "image_size": image_size, "estimator": estimator, "utilizer": utilizer,
        "seed": seed, "set": set, "out": out,
    }  # fmt: skip
    return examine(arguments, probs, Observer(), None if classes is None else classes.tolist())


def examine(
    arguments: Arguments, probs: Any, observer: Observer, classes: Sequence[Any] | None = None
) -> Audit:
    """`classes` are the caller's own values for the class names."""
    started, hardware = time.perf_counter(), Hardware()
    if hardware.processes > 1:
        raise UsageError("An audit runs in one process. Start it without a launcher.")
    folder = RunFolder(Path(out)) if (out := arguments.get("out")) else None
    if folder:
        folder.require_unused()
    with session(hardware, folder):
        request = Request.of(arguments)
        if probs is not None:
            _prepare_for_probs(request)
        config = Config(request)
        data = _audited(loaded(config, hardware), config, observer)
        _require_room(data)
        if folder:
            folder.lock()
        if probs is None:
            job = Job(_with_defaults(request, config, data), hardware, observer, data=data)
            config, groups = job.config, folds.copies(data.train, hardware)
            if len(groups.unique()) < _FEWEST_SAMPLES:
                raise UsageError(f"An audit needs at least {_FEWEST_SAMPLES} different samples. Add more.")
            held_out = cross_validate(job, folds.assign(groups, data.train.labels, config.seed), observer)
        else:
            config.refuse_unused_sections()
            groups = torch.arange(len(data.train))
            q = read_probabilities(probs, ids_of(data.train), data.classes)
            held_out = HeldOut(q.clamp_min(1e-6).log(), noisy=True)
        sizes = folds.distinct_samples(groups, data.train.labels, len(data.classes))
        result = judge(data, held_out, sizes, classes or data.classes, _record(config, data, probs, hardware))
        for warning in result.warnings:
            observer.warned(warning)
        seconds = round(time.perf_counter() - started, 2)
        result = attrs.evolve(
            result, out=folder.path if folder else None, record={**result.record, "seconds": seconds}
        )
        if folder:
            _write(result, data, folder)
        return result


def _prepare_for_probs(request: Request) -> None:
    for kind in ("backbone", "estimator", "utilizer"):
        if request.named(kind):
            raise UsageError(f"With --probs nothing is trained, so --{kind} would be ignored. Leave one out.")
    request.plugin_flags.setdefault("data", {})["labels_only"] = True


def _audited(data: Data, config: Config, observer: Observer) -> Data:
    """The training and validation samples. Test labels stay out, so that they still test the corrected model."""
    if config.noise:
        raise UsageError("An audit judges the labels as they are, so run.noise does not apply. Leave it out.")
    notes = list(data.notes)
    if data.test:
        notes.append(f"The {len(data.test):,} test samples are not audited. To audit them, give them alone.")
    for note in notes:
        observer.noted(note)
    return Data(attrs.evolve(data.train, clean=None), data.classes, notes=notes)


def _require_room(data: Data) -> None:
    needed, memory = _TABLES_HELD * 4 * len(data.train) * len(data.classes), psutil.virtual_memory().total
    if needed > memory:
        raise UsageError(
            f"An audit of {len(data.train):,} samples in {len(data.classes):,} classes needs about "
            f"{needed / 1e9:,.0f} GB, and this machine has {memory / 1e9:,.0f} GB. Audit a part at a time."
        )


def _with_defaults(request: Request, config: Config, data: Data) -> Request:
    """A backbone with pretrained weights is frozen. Any other trains from scratch in each fold."""
    images = len(data.train.shape) == 3
    freeze = images and (not request.named("backbone") or has_weights(config.backbone))
    settings: dict[str, object] = {"run.freeze": freeze, "validation.fraction": 0}
    if (freeze or not images) and not any(map(request.named, ("estimator", "utilizer", "strategy"))):
        settings |= defaults.audit_settings_for(data)
    request.offer(settings, PRESET)
    return request


def _record(config: Config, data: Data, probs: Any, hardware: Hardware) -> dict[str, Any]:
    kinds = ("backbone", "estimator", "utilizer", "strategy")
    labels = config.labels() if probs is None else {}
    return {
        "format_version": FORMAT_VERSION,
        "data": config.label(config.source),
        "probs": None
        if probs is None
        else str(probs)
        if isinstance(probs, str | os.PathLike)
        else "an array",
        **{kind: labels.get(kind) for kind in kinds},
        "frozen": config.head is not None,
        "seed": config.seed,
        "notes": list(data.notes),
        "versions": versions(),
        "hardware": hardware.describe(),
    }


def _write(result: Audit, data: Data, folder: RunFolder) -> None:
    folder.require_unused()
    order = result.ranking
    ids = [result.ids[row] for row in order]
    given, suggested = (list(map(str, names[order])) for names in (result.labels, result.suggested_labels))
    issues.write(issues.listed(ids, given, suggested, result.p_wrong[order]), folder)
    folder.write_transition(torch.from_numpy(result.transition), data.classes)
    folder.write_text(REPORT, audit_page(result, data.train))
    folder.finish(result.record)
