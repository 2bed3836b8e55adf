"""`nl predict`: a finished run's model on new inputs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from nlcore.chooser import Chooser
from nlcore.data import Samples, ids_of
from nlcore.engine.augment import plain
from nlcore.engine.feed import open_store
from nlcore.engine.frozen import Features
from nlcore.engine.hardware import Hardware
from nlcore.engine.networks import attach
from nlcore.errors import UsageError
from nlcore.folder import CONFIG, RunFolder
from nlcore.model_file import ModelFile
from nlcore.observer import Observer
from nlcore.request import AnyPath, Arguments, Request, read_config
from nlcore.sources import Backbone, DataSource, Unlabelled
from nlcore.table import csv_text
from nlcore.workflows import read_model

_COLUMNS = ("id", "label", "confidence")
_BATCH = 128


@attrs.frozen(kw_only=True, eq=False)
class Prediction:
    ids: tuple[str, ...] = attrs.field(repr=False)
    classes: tuple[str, ...]
    probabilities: NDArray[np.float32] = attrs.field(repr=False)
    """(N, K)"""

    @property
    def labels(self) -> tuple[str, ...]:
        """Each sample's likeliest class."""
        return tuple(self.classes[index] for index in self.probabilities.argmax(1))


def predict(
    run: AnyPath,
    data: Any,
    /,
    *,
    out: AnyPath | None = None,
    data_dir: AnyPath | None = None,
    skip_broken: bool | None = None,
    set: dict[str, object] | None = None,
    backbone: Backbone | nn.Module | None = None,
) -> Prediction:
    """Classify a path, as `nl predict` takes it, or an array of inputs. `out` is a CSV file to write."""
    arguments: Arguments = {"data": data, "data_dir": data_dir, "skip_broken": skip_broken, "set": set}
    return classify(Path(run), {**arguments, "backbone": backbone, "out": out}, Observer())


def classify(run: Path, arguments: Arguments, observer: Observer) -> Prediction:
    out, backbone = arguments.get("out"), arguments.get("backbone")
    if out:
        _require_replaceable(Path(out))
    assert not isinstance(backbone, str)
    saved = read_model(RunFolder(run), backbone)
    samples = _samples(arguments, saved, observer)
    hardware = Hardware()
    model, frozen = saved.model.to(hardware.device), saved.model.frozen
    if frozen:
        model.frozen = None  # its features come through the cache
        attach(frozen, hardware)
        # The precision that the head's features were computed in, if this hardware has it.
        reduced = read_config(run / CONFIG).get("train.precision") != "fp32"
        hardware.use_precision(hardware.best_precision if reduced else "fp32")
        samples = Features(frozen, hardware, observer).of(samples)
    batches = torch.arange(len(samples)).split(_BATCH)
    with torch.no_grad():
        parts = [
            model(plain(stored)).softmax(1).cpu() for stored in open_store(samples, hardware, None)(batches)
        ]
    result = Prediction(
        ids=tuple(ids_of(samples)), classes=tuple(saved.classes), probabilities=torch.cat(parts).numpy()
    )
    if out:
        RunFolder(Path(out).parent).write_text(Path(out).name, as_csv(result))
    return result


def as_csv(result: Prediction) -> str:
    prefix = "p_" * any(name.strip().lower() in _COLUMNS for name in result.classes)
    rounded = result.probabilities.astype(float).round(6)
    rows = zip(result.ids, result.labels, rounded, strict=True)
    header = [*_COLUMNS, *(prefix + name for name in result.classes)]
    return csv_text([header]) + csv_text([name, label, row.max(), *row.tolist()] for name, label, row in rows)


def _require_replaceable(out: Path) -> None:
    """Earlier predictions may be replaced, and nothing else."""
    if out.exists() and not out.is_file():
        raise UsageError(f"--out {out} is no plain file. Name one, or leave --out out to print the table.")
    header = ",".join(_COLUMNS).encode()
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        if not out.exists():
            return
        with out.open("rb") as file:
            start = file.read(len(header))
    except OSError as error:
        raise UsageError(f"Cannot write to {out}: {error.strerror}. Name another --out.") from None
    if start not in (b"", header):
        raise UsageError(f"{out} exists and holds no predictions, so nl leaves it. Name another --out.")


def _samples(arguments: Arguments, saved: ModelFile, observer: Observer) -> Samples:
    shape, data = tuple(saved.input_shape), arguments["data"]
    if isinstance(data, np.ndarray | torch.Tensor | list):
        read = Unlabelled(data)
    else:
        chooser = Chooser(Request.of({**arguments, "backbone": None}))
        source: DataSource = chooser.choose(DataSource, "")
        chooser.refuse_unused_sections()
        read = source.unlabelled(shape, saved.columns)
    for note in read.notes:
        observer.noted(note)
    samples = Samples(read.inputs, np.zeros(len(read.inputs), np.int64), ids=read.ids)
    if len(samples.shape) != len(shape) or samples.shape[0] != shape[0]:
        raise UsageError(
            f"The model takes {_in_words(shape)}, but these are {_in_words(samples.shape)}. "
            "Prepare them as the training data was."
        )
    return samples


def _in_words(shape: Sequence[int]) -> str:
    return f"rows of {shape[0]} features" if len(shape) == 1 else f"images of {shape[0]} channel(s)"
