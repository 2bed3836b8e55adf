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
from scipy.sparse import issparse
from torch import Tensor

from nlcore.api import NO_LABEL, Data, UsageError, given_labels, ids_of, labelled_rows
from nlcore.auditing import folds
from nlcore.auditing.defaults import asks_for_networks, audit_defaults
from nlcore.auditing.findings import Audit, HeldOut, judge
from nlcore.auditing.held_out import cross_validate
from nlcore.auditing.outside import read_probabilities
from nlcore.config.building import refuse_unused_sections
from nlcore.config.choosing import Choices, choose
from nlcore.config.default_method import is_default
from nlcore.config.flags import Learning, require_keywords
from nlcore.config.registry import discover
from nlcore.config.request import Request
from nlcore.config.resolving import Config, resolve
from nlcore.engine import Consultant, Hardware, Observer, copies, crowd_of, load_data, prepare, with_consensus
from nlcore.io import FORMAT_VERSION
from nlcore.panel.outside import inputs_and_model, read_model, read_outside
from nlcore.panel.sampling import distinct_samples
from nlcore.runs import LabelReport, joined, versions
from nlcore.store import REPORT, RunFolder, shareable

_FEWEST_SAMPLES = 2 * folds.FOLDS
_TABLES_HELD = 8  # of N x K, at once


def audit(
    data: Any, labels: Any = None, /, *, probs: Any = None, model: Any = None, **flags: Unpack[Learning]
) -> Audit:
    """Find the wrong labels.

    Args:
        data: Anything that `run` reads, a DataFrame included. With `labels`, the inputs: an array, which may be
            sparse, a DataFrame, a list of texts, or None if there are `probs`.
        labels: One for each input, as integers or text; or N x A answers of several annotators, with -1 for none.
        probs: Another model's held-out probabilities, as an array or a file. Nothing is then trained.
        model: A scikit-learn classifier to cross-validate in place of nl's own. The inputs are whatever it takes.
        flags: Those of `nl audit`. Without `out`, nothing is written.

    Example:
        found = nlcore.audit(features, labels)
        corrected = found.suggested_labels
    """
    require_keywords(flags, Learning)
    classes, (data, model) = list[Any](), inputs_and_model(data, model) if probs is None else (data, model)
    if model is not None and (labels is None or data is None or probs is not None):
        raise UsageError("A model takes inputs and labels, and no probs: audit(inputs, labels, model=...).")
    own_model = None if model is None else (model, data)
    arguments: dict[str, Any] = {"data": data}
    if labels is not None:
        if data is None and probs is None:
            raise UsageError("An audit needs inputs or probs. Give one of them beside the labels.")
        arguments, classes = joined(
            None if own_model or issparse(data) else data, labels, flags.get("unlabelled")
        )
    elif data is None or isinstance(data, np.ndarray | Tensor | list):
        raise UsageError("An audit of arrays needs their labels: audit(inputs, labels).")
    return audit_data({**flags, **arguments}, probs, Observer(), classes, own_model)


def audit_data(
    arguments: Mapping[str, Any],
    probs: Any,
    observer: Observer,
    classes: Sequence[Any] = (),
    own_model: tuple[Any, Any] | None = None,
) -> Audit:
    """`classes` are the caller's own values for the class names. `own_model` is a classifier and its inputs."""
    started, hardware = time.perf_counter(), Hardware()
    if hardware.processes > 1:
        raise UsageError("An audit runs in one process. Start it without a launcher.")
    folder = RunFolder(Path(out)) if (out := arguments.get("out")) else None
    if folder:
        folder.require_unused()
    with hardware.session(), folder or nullcontext():
        request = Request.of(arguments)
        choices = choose(request if probs is None and not own_model else _for_probs(request))
        if "noise" in choices.chosen:
            raise UsageError("An audit judges the labels as they are. Leave out run.noise.")
        data, clean = _audited(load_data(choices, hardware), observer)
        _require_room(data)
        if folder:
            folder.lock()
        if own_model or probs is not None:
            labels, count = given_labels(data), len(data.classes)
            if data.answers:
                labels = labels.where(labels == NO_LABEL, crowd_of(data, data.answers).consensus)
            refuse_unused_sections(request, choices.with_parts())
            if own_model:
                verdict = read_model(*own_model, labels, count, choices.run.seed)
            else:
                verdict = read_outside(read_probabilities(probs, ids_of(data.train), data.classes), labels)
            held_out = HeldOut(verdict, labels[labels != NO_LABEL], verdict.matrix)
        else:
            choices, held_out = _trained(choices, data, hardware, observer)
        record = _record(choices, data, probs, own_model[0] if own_model else None, hardware)
        result, report = judge(data, held_out, classes or data.classes, record)
        for warning in result.warnings:
            observer.warned(warning)
        seconds = {**report.scores(clean), "seconds": round(time.perf_counter() - started, 2)}
        result = attrs.evolve(result, out=Path(out) if out else None, record={**result.record, **seconds})
        if folder:
            _write(result, report, folder)
        return result


def _trained(choices: Choices, data: Data, hardware: Hardware, observer: Observer) -> tuple[Config, HeldOut]:
    """By the panel, unless a method, a network or its training is named, or the panel cannot read the inputs."""
    own, rows = audit_defaults(choices, data), labelled_rows(data)
    backbone_trains = choices.request.named("backbone") and not (own["run.freeze"] or choices.run.freeze)
    networks = bool(backbone_trains) or asks_for_networks(choices.request)
    config = resolve(choices, data, hardware.on_cpu, hardware.best_precision, own, stand_in=networks)
    copied = copies(data.train, hardware)
    groups = folds.groups_of(data.train, copied)[rows]
    if len(groups.unique()) < _FEWEST_SAMPLES:
        raise UsageError(
            f"An audit needs at least {_FEWEST_SAMPLES} different samples with a label. Add more."
        )
    prepared = with_consensus(
        prepare(config, data, hardware, observer), hardware, config.run.seed, consult=False
    )
    labels, notes = prepared.splits.labels[rows], prepared.splits.data.notes[len(data.notes) :]
    for note in notes:
        observer.noted(note)
    config = attrs.evolve(config, notes=tuple(notes))
    if is_default(config.chosen["strategy"]):
        observer.pass_started("folds", 1)
        verdict = Consultant(prepared, hardware, config.run.seed, copied).verdict()
        observer.advanced(1)
        unused = {"utilizer", "head" if config.run.freeze else "backbone"}
        used = {kind: each for kind, each in config.chosen.items() if kind not in unused}
        return attrs.evolve(config, chosen=used), HeldOut(verdict, labels, verdict.matrix)
    fold_of, sizes = (
        folds.assign(groups, labels, config.run.seed),
        distinct_samples(groups, labels, len(data.classes)),
    )
    return config, cross_validate(config, prepared, hardware, fold_of, sizes, observer)


def _for_probs(request: Request) -> Request:
    for kind in ("backbone", "estimator", "utilizer"):
        if request.named(kind):
            raise UsageError(
                f"With --probs or a model, nl trains nothing, so --{kind} would be ignored. Leave one out."
            )
    return attrs.evolve(request, plugin_flags={"data": {**request.plugin_flags["data"], "labels_only": True}})


def _audited(data: Data, observer: Observer) -> tuple[Data, Tensor | None]:
    """The training and validation samples, and apart from them their clean labels.

    Test labels stay out, so that they still test the corrected model.
    """
    notes = list(data.notes)
    if data.test:
        notes.append(f"The {len(data.test):,} test samples are not audited. To audit them, give them alone.")
    for note in notes:
        observer.noted(note)
    train = attrs.evolve(data.train, clean=None)
    return attrs.evolve(data, train=train, test=None, validation_rows=None, notes=notes), data.train.clean


def _require_room(data: Data) -> None:
    needed, memory = _TABLES_HELD * 4 * len(data.train) * len(data.classes), psutil.virtual_memory().total
    if needed > memory:
        raise UsageError(
            f"An audit of {len(data.train):,} samples in {len(data.classes):,} classes needs about "
            f"{needed / 1e9:,.0f} GB, and this machine has {memory / 1e9:,.0f} GB. Audit a part at a time."
        )


def _record(choices: Choices, data: Data, probs: Any, model: Any, hardware: Hardware) -> dict[str, Any]:
    kinds = ("backbone", "estimator", "utilizer", "strategy")
    source = str(probs) if isinstance(probs, str | os.PathLike) else "an array"
    return {
        "format_version": FORMAT_VERSION,
        "data": choices.label("data"),
        "probs": None if probs is None else source,
        **{kind: choices.label(kind) if probs is None and model is None else None for kind in kinds},
        "model": None if model is None else type(model).__name__,
        "frozen": choices.run.freeze and probs is None and model is None,
        "seed": choices.run.seed,
        "notes": [*data.notes, *choices.notes],
        "versions": versions(),
        "hardware": hardware.describe(),
    }


def _write(result: Audit, report: LabelReport, folder: RunFolder) -> None:
    folder.require_unused()
    report.write(folder)
    transition = torch.from_numpy(result.transition)
    folder.write_transition(transition, report.data.classes)
    page = discover().view("an audit")(shareable(result.record), result, report.data, **report.columns())
    folder.write_text(REPORT, page)
    folder.finish(result.record)
