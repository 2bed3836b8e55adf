"""`nl export`: a finished run's model as one ONNX file, or in its backbone's own form."""

from pathlib import Path

from torch import nn

from nlcore.api import Backbone, discover
from nlcore.config import AnyPath
from nlcore.runs.loading import read_model
from nlcore.runs.native import plain_network
from nlcore.store import RunFolder, created


def export(run: AnyPath, /, *, out: AnyPath, backbone: Backbone | nn.Module | None = None) -> list[str]:
    """Write a run's model as ONNX, with its class names. It gives notes on its inputs and the training values in it.

    Args:
        run: The run's folder.
        out: The new `.onnx` file. A step that cannot go in, such as tokenising, is written beside it. With another
            name, the backbone's own form: a state dict as `.safetensors` or `.pt`, or a transformers folder.
        backbone: The run's own, if that was an unregistered object.

    Example:
        nlcore.export("runs/first", out="model.onnx")
    """
    with created(path := Path(out).expanduser()) as draft:
        saved, trained = read_model(RunFolder(Path(run)), backbone)
        if path.suffix.lower() != ".onnx":
            notes = trained.write_native(plain_network(saved.model), draft)
            return [*notes, f"The logits are those of the classes {', '.join(saved.classes)}, in that order."]
        write = discover().function("view of a model")
        return list(write(saved.model, saved.input_shape, saved.classes, saved.reading or {}, draft))
