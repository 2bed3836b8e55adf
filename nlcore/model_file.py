"""`model.safetensors`: the chosen weights, T, and all that is needed to build the model again."""

from collections.abc import Sequence
from pathlib import Path

import attrs
import torch
from torch import Tensor

from nlcore.engine import snapshot
from nlcore.errors import UsageError
from nlcore.network import Encoder, Model, Network
from nlcore.sources import Backbone
from nlcore.tensor_file import read_tensors, write_tensors


@attrs.frozen(eq=False)
class ModelFile:
    model: Model
    classes: Sequence[str]
    input_shape: Sequence[int]
    columns: Sequence[str] | None
    transition: Tensor | None

    def write(self, path: Path, backbone: Backbone) -> None:
        tensors, frozen = dict(self.model.state_dict()), self.model.frozen
        if self.transition is not None:
            tensors["transition"] = self.transition
        body = {
            "classes": list(self.classes),
            "input_shape": list(self.input_shape),
            "columns": self.columns and list(self.columns),
            "backbone_shape": list(self.model.networks[0]._shape),  # type: ignore[arg-type]
            "frozen_shape": frozen and list(frozen._shape),
            "backbone_state": snapshot.capture({"backbone": backbone}).values,
            "networks": len(self.model.networks),
        }
        write_tensors(path, body, tensors)

    @classmethod
    def read(cls, path: Path, backbone: Backbone, head: Backbone | None) -> "ModelFile":
        body, tensors = read_tensors(path, "Restore it from a backup.")
        snapshot.restore(
            {"backbone": backbone}, snapshot.Snapshot({}, body["backbone_state"]), torch.device("cpu")
        )
        shape, frozen_shape = tuple(body["backbone_shape"]), tuple(body["frozen_shape"] or ())
        with torch.random.fork_rng(devices=[]):
            modules = [(head or backbone).build(shape) for _ in range(body["networks"])]
            frozen = Encoder(backbone.build(frozen_shape), frozen_shape) if frozen_shape else None
            model = Model([Network(module, shape, len(body["classes"])) for module in modules], frozen)
        transition = tensors.pop("transition", None)
        try:
            model.load_state_dict(tensors)
        except RuntimeError as error:
            raise UsageError(
                f"{path} does not fit the backbone that its config.toml names: {error}"
            ) from None
        return cls(model.eval(), body["classes"], body["input_shape"], body["columns"], transition)
