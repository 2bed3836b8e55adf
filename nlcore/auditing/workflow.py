"""`nl audit`: which labels are wrong, and what each should be."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Unpack

import attrs
import numpy as np
import psutil
import torch
from torch import Tensor

from nlcore.api import Data, Samples, UsageError, encode_labels, ids_of
from nlcore.auditing import folds
from nlcore.auditing.defaults import audit_defaults
from nlcore.auditing.findings import Audit, judge
from nlcore.auditing.held_out import HeldOut, cross_validate
from nlcore.auditing.outside import read_probabilities
from nlcore.config.building import refuse_unused_sections
from nlcore.config.choosing import Choices, choose
from nlcore.config.flags import Learning, require_keywords
from nlcore.config.registry import discover
from nlcore.config.request import Request
from nlcore.config.resolving import resolve
from nlcore.engine import Hardware, Observer, load_data, prepare
from nlcore.io import FORMAT_VERSION
from nlcore.runs import versions
from nlcore.store import REPORT, RunFolder, issues, shareable

_FEWEST_SAMPLES = 2 * folds.FOLDS
_TABLES_HELD = 8  # of N x K, at once


def audit(data: Any, labels: Any = None, /, *, probs: Any = None, **flags: Unpack[Learning]) -> Audit:
    """Find the wrong labels.

    Args:
        data: Anything that `run` reads. With `labels`, an array of inputs, or None if there are `probs`.
        labels: One for each input, as integers or text.
        probs: Another model's held-out probabilities, as an array or a file. Nothing is then trained.
        flags: Those of `nl audit`. Without `out`, nothing is written.

    Example:
        found = nlcore.audit(features, labels)
        corrected = found.suggested_labels
    """
    require_keywords(flags, Learning)
    classes = []
    if labels is not None:
        values, positions = encode_labels(labels)
        classes = values.tolist()
        if data is None and probs is None:
            raise UsageError("An audit needs inputs or probs. Give one of them beside the labels.")
        inputs = np.zeros((len(positions), 1)) if data is None else data
        inputs = inputs.toarray() if hasattr(inputs, "toarray") else inputs
        data = Data(Samples(inputs if isinstance(inputs, Tensor) else np.asarray(inputs), positions), classes)
    elif data is None or isinstance(data, np.ndarray | Tensor | list):
        raise UsageError("An audit of arrays needs their labels: audit(inputs, labels).")
    return audit_data({**flags, "data": data}, probs, Observer(), classes)


def audit_data(
    arguments: Mapping[str, Any], probs: Any, observer: Observer, classes: Sequence[Any] = ()
) -> Audit:
    """`classes` are the caller's own values for the class names."""
    started, hardware = time.perf_counter(), Hardware()
    if hardware.processes > 1:
        raise UsageError("An audit runs in one process. Start it without a launcher.")
    folder = RunFolder(Path(out)) if (out := arguments.get("out")) else None
    if folder:
        folder.require_unused()
    with hardware.session(), folder or nullcontext():
        request = Request.of(arguments)
        choices = choose(request if probs is None else _for_probs(request))
        if "noise" in choices.chosen:
            raise UsageError("An audit judges the labels as they are. Leave out run.noise.")
        data = _audited(load_data(choices, hardware), observer)
        _require_room(data)
        if folder:
            folder.lock()
        if probs is None:
            own, groups = audit_defaults(choices, data), folds.copies(data.train, hardware)
            choices = config = resolve(choices, data, hardware.on_cpu, hardware.best_precision, own)
            if len(groups.unique()) < _FEWEST_SAMPLES:
                raise UsageError(f"An audit needs at least {_FEWEST_SAMPLES} different samples. Add more.")
            fold_of = folds.assign(groups, data.train.labels, config.run.seed)
            prepared = prepare(config, data, hardware, observer)
            held_out = cross_validate(config, prepared, hardware, fold_of, observer)
        else:
            refuse_unused_sections(request, choices.with_parts())
            groups = torch.arange(len(data.train))
            q = read_probabilities(probs, ids_of(data.train), data.classes)
            held_out = HeldOut(q.clamp_min(1e-6).log(), noisy=True)
        sizes = folds.distinct_samples(groups, data.train.labels, len(data.classes))
        record = _record(choices, data, probs, hardware)
        result, replacements = judge(data, held_out, sizes, classes or data.classes, record)
        for warning in result.warnings:
            observer.warned(warning)
        seconds = {"seconds": round(time.perf_counter() - started, 2)}
        result = attrs.evolve(result, out=Path(out) if out else None, record={**result.record, **seconds})
        if folder:
            _write(result, replacements, data, folder)
        return result


def _for_probs(request: Request) -> Request:
    for kind in ("backbone", "estimator", "utilizer"):
        if request.named(kind):
            raise UsageError(f"With --probs nothing is trained, so --{kind} would be ignored. Leave one out.")
    return attrs.evolve(request, plugin_flags={"data": {**request.plugin_flags["data"], "labels_only": True}})


def _audited(data: Data, observer: Observer) -> Data:
    """The training and validation samples. Test labels stay out, so that they still test the corrected model."""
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


def _record(choices: Choices, data: Data, probs: Any, hardware: Hardware) -> dict[str, Any]:
    kinds = ("backbone", "estimator", "utilizer", "strategy")
    source = str(probs) if isinstance(probs, str | os.PathLike) else "an array"
    return {
        "format_version": FORMAT_VERSION,
        "data": choices.label("data"),
        "probs": None if probs is None else source,
        **{kind: choices.label(kind) if probs is None else None for kind in kinds},
        "frozen": "head" in choices.chosen,
        "seed": choices.run.seed,
        "notes": list(data.notes),
        "versions": versions(),
        "hardware": hardware.describe(),
    }


def _write(result: Audit, replacements: Tensor, data: Data, folder: RunFolder) -> None:
    folder.require_unused()
    order = result.ranking
    ids = [result.ids[row] for row in order]
    given, suggested = (list(map(str, names[order])) for names in (result.labels, result.suggested_labels))
    issues.write(issues.listed(ids, given, suggested, result.p_wrong[order]), folder)
    transition, p_wrong, ranking = map(torch.from_numpy, (result.transition, result.p_wrong, order))
    folder.write_transition(transition, data.classes)
    facts = shareable(result.record), result.record["data"], data, transition, p_wrong, ranking, replacements
    folder.write_text(REPORT, discover().view("an audit")(*facts))
    folder.finish(result.record)
