"""`model.safetensors`: the chosen weights, T, and all that is needed to build the model again."""

from collections.abc import Sequence
from pathlib import Path

import attrs
import torch
from torch import Tensor

from nlcore.errors import UsageError
from nlcore.network import Model, Network
from nlcore.sources import Backbone
from nlcore.tensor_file import read_tensors, write_tensors


@attrs.frozen(eq=False)
class ModelFile:
    model: Model
    classes: Sequence[str]
    input_shape: Sequence[int]
    transition: Tensor | None

    def write(self, path: Path) -> None:
        tensors = dict(self.model.state_dict())
        if self.transition is not None:
            tensors["transition"] = self.transition
        body = {
            "classes": list(self.classes),
            "input_shape": list(self.input_shape),
            "backbone_shape": list(self.model.networks[0]._shape),  # type: ignore[arg-type]
            "networks": len(self.model.networks),
        }
        write_tensors(path, body, tensors)

    @classmethod
    def read(cls, path: Path, backbone: Backbone) -> "ModelFile":
        body, tensors = read_tensors(path, "Restore it from a backup.")
        shape, outputs = tuple(body["backbone_shape"]), len(body["classes"])
        with torch.random.fork_rng(devices=[]):
            model = Model([Network(backbone.build(shape), shape, outputs) for _ in range(body["networks"])])
        transition = tensors.pop("transition", None)
        try:
            model.load_state_dict(tensors)
        except RuntimeError as error:
            raise UsageError(
                f"{path} does not fit the backbone that its config.toml names: {error}"
            ) from None
        return cls(model.eval(), body["classes"], body["input_shape"], transition)
