"""The default method's backbone, where a pretrained model and a quick network from scratch may each win."""

import math
from contextlib import suppress
from typing import Any

import attrs
import torch
from torch import Tensor

from nlcore.api import Backbone, Data, Samples, UsageError, discover
from nlcore.config import (
    Choices,
    Layer,
    Request,
    backbone_note,
    choose,
    choose_plugin,
    leaves_the_network_open,
    resolve,
)
from nlcore.engine import Hardware, Job, Loop, Observer, Recorder, Scorer, Silent, corrupted, prepare

_HELD_OUT, _FOR_A_CLASS = 300, 10
_SCRATCH_RATIO, _SCRATCH_PASSES = 15, 3
"""The network from scratch gets so many times the samples, so often. On a CPU, both sides then take about as long."""


def with_quick_backbone(choices: Choices, data: Data, reason: str) -> Choices:
    """The choices as they are, unless they leave a backbone from scratch to the default method."""
    role = _quick_role(choices, data)
    return choices if role is None else _with(choices, role, reason)


def with_best_backbone(
    choices: Choices, data: Data, hardware: Hardware, observer: Observer, dry: bool
) -> Choices:
    """Likewise, but the frozen pretrained model is taken if it wins a trial on some of the noisy labels."""
    request, kind = choices.request, data.train.kind
    if _quick_role(choices, data) is None:
        return choices
    is_open = leaves_the_network_open(request) and not request.setting("run", "freeze")
    if not (is_open and kind.frozen_backbone and kind.may_suit_freezing(data.train)):
        return with_quick_backbone(choices, data, f"as the {kind.name} are tiny")
    pretrained = discover().default(kind.frozen_backbone)
    if dry:
        return with_quick_backbone(
            choices, data, f"unless {pretrained} wins a trial, which a plan leaves out"
        )
    observer.noted(f"A short trial compares {pretrained} with a network from scratch. --backbone spares it.")
    try:
        frozen, scratch = _agreements(choices, data, hardware)
    except UsageError as error:  # as on a machine without a connection
        return with_quick_backbone(
            choices, data, f"as {pretrained} could not be tried ({str(error).rstrip('.')})"
        )
    reason = f"as a trial on held-out labels gave {frozen:.0%} frozen and {scratch:.0%} from scratch"
    if frozen <= scratch:
        return with_quick_backbone(choices, data, reason)
    request = request.offering({"run.freeze": True}, Layer.DEFAULT)
    choices = attrs.evolve(choices, request=request, run=attrs.evolve(choices.run, freeze=True))
    return _with(choices, kind.frozen_backbone, reason)


def _quick_role(choices: Choices, data: Data) -> str | None:
    has_weights = choices.run.freeze or choices.request.flags_for("backbone").get("pretrained")
    if has_weights or choices.chosen.keys() & {"backbone", "utilizer"}:
        return None
    if choices.request.named("strategy") and choices.label("strategy") != _default_strategy():
        return None
    return data.train.kind.quick_backbone(data.train)


def _default_strategy() -> str | None:
    """None if packages clash over it, which must not stop a run that names its own."""
    with suppress(UsageError):
        return discover().default("strategy")
    return None


def _with(choices: Choices, role: str, reason: str) -> Choices:
    chosen = {**choices.chosen, "backbone": choose_plugin(choices.request, Backbone, role)}
    return attrs.evolve(choices, chosen=chosen, notes=(*choices.notes, backbone_note(role, reason)))


def _agreements(choices: Choices, data: Data, hardware: Hardware) -> tuple[float, float]:
    """Of the frozen model and of the network from scratch, with the same held-out noisy labels."""
    seed, classes = choices.run.seed, len(data.classes)
    splits = corrupted(data, choices.plugin("noise"), seed)
    train, rows = splits.data.train, splits.labelled_rows
    rows = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(seed))]
    held_out, others = rows.tensor_split([min(_HELD_OUT, math.ceil(len(rows) / 3))])

    def samples(some: Tensor) -> Samples:
        return Samples(train.read(some), splits.labels[some], kind=train.kind)

    def agreement(count: int, **arguments: Any) -> float:
        part = Data(samples(others[:count]), data.classes, test=samples(held_out))
        arguments |= {"data": part, "seed": seed, "set": {"validation.fraction": 0}}
        config = resolve(choose(Request.of(arguments)), part, hardware.on_cpu, hardware.best_precision)
        job = Job(config, prepare(config, part, hardware, Silent()), hardware, Silent())
        Loop(job, scorer := Scorer(job), Recorder(job, None, 0, 0)).run(None)
        return scorer.test_accuracy() or 0

    few = min(len(others), max(_HELD_OUT, _FOR_A_CLASS * classes))
    many = min(len(others), _SCRATCH_RATIO * few)
    frozen = agreement(few, freeze=True)
    backbone, plain = (
        discover().default(str(_quick_role(choices, data))),
        discover().default("plain utilizer"),
    )
    epochs = round(_SCRATCH_PASSES * _SCRATCH_RATIO * few / many)
    return frozen, agreement(many, backbone=backbone, utilizer=plain, epochs=epochs)
