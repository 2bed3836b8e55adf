"""`model.safetensors`: the chosen weights, T, and all that is needed to build the model again."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import torch
from torch import Tensor

from nlcore.api.errors import UsageError
from nlcore.api.fitted import FittedNetwork
from nlcore.api.framing import Framing
from nlcore.api.input_kind import FEATURES, InputKind, Shape, shaped
from nlcore.api.network import Calibration, Encoder, Model, Network, evaluating
from nlcore.api.sources import Backbone
from nlcore.migrations.models import upgrade_model
from nlcore.store import snapshot
from nlcore.store.fitted_layout import layout_of, rebuilt
from nlcore.store.portable import Portable, from_stored, to_stored
from nlcore.store.tensor_file import read_tensors, write_tensors
from nlcore.store.versions import versions

_PROBE_TOLERANCE = 0.01
"""The relative error in a backbone's features that another version's arithmetic may cause."""


@attrs.frozen(eq=False)
class ModelFile:
    model: Model
    classes: Sequence[str]
    input_shape: Shape
    columns: Sequence[str] | None
    transition: Tensor | None
    reading: Mapping[str, Any] | None = None
    backbone: Backbone | None = None
    """That it was opened with."""

    def write(self, path: Path, backbone: Backbone) -> None:
        tensors, frozen = to_stored(self.model, self.model.state_dict()), self.model.frozen
        if self.transition is not None:
            tensors["transition"] = self.transition
        framing = getattr((frozen or self.model.networks[0]).shape, "framing", None)
        body = {
            "framing": framing and attrs.asdict(framing),
            "classes": list(self.classes),
            "input_shape": list(self.input_shape),
            "input_kind": self.input_shape.kind.name,
            "columns": self.columns and list(self.columns),
            "reading": self.reading and dict(self.reading),
            "backbone_shape": list(self.model.networks[0].shape),  # type: ignore[arg-type]
            "frozen_shape": frozen and list(frozen.shape),
            "backbone_state": snapshot.capture({"backbone": backbone}).values,
            "networks": len(self.model.networks),
            "averages_flips": self.model.networks[0].averages_flips,
            "fitted": {
                str(index): layout_of(each.model)
                for index, each in enumerate(self.model.networks)
                if isinstance(each, FittedNetwork)
            },
            "supplement": self.model.supplement and layout_of(self.model.supplement),
            "calibration": attrs.asdict(self.model.calibration),
            "versions": versions(),
            "probe": _probe(self.model),
        }
        write_tensors(path, body, tensors)

    @classmethod
    def read(cls, path: Path, backbone: Backbone, head: Backbone | None) -> "ModelFile":
        body, tensors = read_tensors(path, "Restore it from a backup.", upgrade_model)
        state = snapshot.Snapshot({}, body["backbone_state"])
        snapshot.restore({"backbone": backbone}, state, torch.device("cpu"))
        kind = InputKind.named(body["input_kind"])
        framing = Framing(**body["framing"]) if body["framing"] else None
        frozen_shape = shaped(kind, body["frozen_shape"] or (), framing)
        shape = (
            shaped(InputKind.named(FEATURES), body["backbone_shape"])
            if frozen_shape
            else shaped(kind, body["backbone_shape"], framing)
        )
        outputs = len(body["classes"])
        with torch.random.fork_rng(devices=[]):
            networks = [
                FittedNetwork(rebuilt(layout, tensors, f"networks.{index}.backbone.1."), shape)
                if (layout := body["fitted"].get(str(index)))
                else Network((head or backbone).build(shape), shape, outputs)
                for index in range(body["networks"])
            ]
            for network in networks:
                network.averages_flips = body["averages_flips"]
            frozen = Encoder(backbone.build(frozen_shape), frozen_shape) if frozen_shape else None
            supplement = body["supplement"] and rebuilt(body["supplement"], tensors, "supplement.")
            model = Model(networks, frozen, supplement, Calibration(**body["calibration"]))
        transition = tensors.pop("transition", None)
        try:
            model.load_state_dict(from_stored(model, tensors))
        except RuntimeError as error:
            raise UsageError(
                f"{path} does not fit the backbone that its config.toml names. If a newer version of the backbone's "
                f"library stored it, upgrade that library. {error}"
            ) from None
        _require_same_features(model, body, path)
        input_shape = shaped(kind, body["input_shape"])
        return cls(
            model.eval(),
            body["classes"],
            input_shape,
            body["columns"],
            transition,
            body["reading"],
            backbone,
        )


def _probe(model: Model) -> list[float] | None:
    encoder: Any = model.frozen or model.networks[0]
    if not isinstance(encoder.backbone, Portable):
        return None
    with evaluating(encoder), torch.random.fork_rng(devices=[]):
        return encoder.backbone.probe(encoder.shape).flatten().tolist()


def _require_same_features(model: Model, body: Mapping[str, Any], path: Path) -> None:
    """A library passes over settings that only its later versions know, and then computes something else."""
    if not body["probe"]:
        return
    stored = body["versions"]["transformers"]
    if stored == versions()["transformers"]:
        return
    then, now = torch.tensor(body["probe"]), torch.tensor(_probe(model))
    if then.shape != now.shape or (then - now).norm() > _PROBE_TOLERANCE * then.norm():
        raise UsageError(
            f"With transformers {versions()['transformers']}, the backbone in {path} gives other features than it "
            f"did in training. Install the version that trained it: pip install transformers=={stored}"
        )
