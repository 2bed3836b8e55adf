"""`nl predict`: a finished run's model on new inputs."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from nlcore.api import FEATURES, Backbone, Samples, UsageError, fits_whole, ids_of
from nlcore.config.flags import AnyPath, Computing, require_keywords
from nlcore.config.request import Request
from nlcore.config.settings import Inputs
from nlcore.config.values import build
from nlcore.engine import FeatureExtractor, Hardware, Observer, attach, open_store
from nlcore.io import csv_text
from nlcore.runs.loading import read_model
from nlcore.runs.new_samples import new_samples
from nlcore.store import ModelFile, Result, RunFolder

_COLUMNS = ("id", "label", "confidence")
_BATCH = 128


@attrs.frozen(kw_only=True, eq=False, slots=False)
class Prediction:
    ids: tuple[str, ...] = attrs.field(repr=False)
    classes: tuple[str, ...]
    _chunks: Callable[[], Iterable[NDArray[np.float32]]] = attrs.field(repr=False)
    """The probabilities, some rows at a time. If they are many, each call computes them anew."""

    @cached_property
    def probabilities(self) -> NDArray[np.float32]:
        """(N, K)"""
        return np.concatenate([*self._chunks()])

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Each sample's likeliest class."""
        return tuple(self.classes[index] for chunk in self._chunks() for index in chunk.argmax(1))


def predict(
    run: AnyPath | Result,
    data: Any,
    /,
    *,
    out: AnyPath | None = None,
    backbone: Backbone | nn.Module | None = None,
    **flags: Unpack[Computing],
) -> Prediction:
    """Classify new samples with a finished run's model.

    Args:
        run: The run's folder, or what `nlcore.run` gave.
        data: A path, as `nl predict` takes it; a DataFrame; an array of inputs; or a list of texts.
        out: A CSV file to write.
        backbone: The run's own, if that was an unregistered object.
        flags: `data_dir`, `input_column`, `id_column`, `skip_broken`, `device` and `set`, as for `nlcore.run`.

    Example:
        nlcore.predict("runs/first", "new-photos").labels
    """
    require_keywords(flags, Computing)
    return classify(
        run if isinstance(run, Result) else Path(run),
        {**flags, "data": data, "out": out},
        Observer(),
        backbone,
    )


def classify(
    run: Path | Result, arguments: Mapping[str, Any], observer: Observer, backbone: object = None
) -> Prediction:
    if out := arguments.get("out"):
        _require_replaceable(Path(out))
    saved = run._saved if isinstance(run, Result) else read_model(RunFolder(run), backbone)[0]
    result = predicted(saved, arguments, observer)
    if out and os.environ.get("RANK", "0") == "0":
        RunFolder(Path(out).parent).write_parts(Path(out).name, as_csv(result))
    return result


def predicted(saved: ModelFile, arguments: Mapping[str, Any], observer: Observer) -> Prediction:
    return classified(saved, new_samples(arguments, saved, observer), arguments, observer)


def classified(
    saved: ModelFile, samples: Samples, arguments: Mapping[str, Any], observer: Observer
) -> Prediction:
    """In float32, whichever precision the model trained in, and so as its export computes."""
    hardware = Hardware(arguments.get("device"))
    hardware.workers = _workers(arguments)
    for note in saved.backbone.notes_on(samples) if saved.backbone else ():
        observer.noted(note)
    model = copy.deepcopy(saved.model).to(hardware.device)
    if frozen := model.frozen:
        model.frozen = None  # its features come through the cache
        attach(frozen, hardware)
        hardware.use_precision("fp32")
        samples = FeatureExtractor(frozen, hardware, observer, saved.model.supplement).of(samples)

    @torch.no_grad()
    def computed() -> Iterator[NDArray[np.float32]]:
        for stored in open_store(samples, hardware)(torch.arange(len(samples)).split(_BATCH)):
            yield model(samples.kind.batched(stored)).softmax(1).cpu().numpy()

    # A second pass is cheap over features, and is all that a table too large to keep leaves.
    is_kept = (
        fits_whole(len(samples), len(saved.classes))
        or samples.kind.name != FEATURES
        or hardware.processes > 1
    )
    chunks = [*computed()].copy if is_kept else computed
    return Prediction(ids=tuple(ids_of(samples)), classes=tuple(saved.classes), chunks=chunks)


def _workers(arguments: Mapping[str, Any]) -> int | None:
    given = Request.of({"set": arguments.get("set")}).setting("data", "workers")
    return build(Inputs, "data", {"workers": given.value}).workers if given else None


def as_csv(result: Prediction) -> Iterator[str]:
    """Some lines at a time."""
    prefix = "p_" if any(name.strip().lower() in _COLUMNS for name in result.classes) else ""
    yield csv_text([[*_COLUMNS, *(prefix + name for name in result.classes)]])
    ids = iter(result.ids)
    for chunk in result._chunks():
        rows = zip(chunk.argmax(1), chunk.astype(float).round(6), strict=True)
        yield csv_text([next(ids), result.classes[best], row.max(), *row.tolist()] for best, row in rows)


def _require_replaceable(out: Path) -> None:
    """Earlier predictions may be replaced, and nothing else."""
    if out.exists() and not out.is_file():
        raise UsageError(f"--out {out} is no plain file. Name one, or leave --out out to print the table.")
    header = ",".join(_COLUMNS).encode()
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        if not out.exists():
            return
        with out.open("rb+") as file:
            start = file.read(len(header))
    except OSError as error:
        raise UsageError(f"Cannot write to {out}: {error.strerror}. Name another --out.") from None
    if start not in (b"", header):
        raise UsageError(f"{out} exists and holds no predictions, so nl leaves it. Name another --out.")
