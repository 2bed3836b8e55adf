"""`nl export`: a finished run's model as one ONNX file."""

from pathlib import Path

from torch import nn

from nlcore.api import Backbone, UsageError, discover
from nlcore.config import AnyPath
from nlcore.runs.loading import read_model
from nlcore.store import RunFolder, created


def export(run: AnyPath, /, *, out: AnyPath, backbone: Backbone | nn.Module | None = None) -> list[str]:
    """Write a run's model as ONNX, with its class names. It gives notes on its inputs and the training values in it.

    Args:
        run: The run's folder.
        out: The new `.onnx` file. A step that cannot go in, such as tokenising, is written beside it.
        backbone: The run's own, if that was an unregistered object.

    Example:
        nlcore.export("runs/first", out="model.onnx")
    """
    if (path := Path(out).expanduser()).suffix.lower() != ".onnx":
        raise UsageError(f"--out {path} must end in .onnx.")
    with created(path) as draft:
        saved, _ = read_model(RunFolder(Path(run)), backbone)
        write = discover().function("view of a model")
        notes: list[str] = write(saved.model, saved.input_shape, saved.classes, saved.reading or {}, draft)
    return notes
