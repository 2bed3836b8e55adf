"""A pickled classifier names its classes by module, and some have moved or changed since."""

import sys
from collections.abc import Mapping
from functools import partial
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from nlcore.migrations.models import ENSEMBLE, RENAMED, TERMS


class _Former:
    """Takes an old object's state, and turns into today's object."""

    def _become(self, target: str, state: Mapping[str, Any]) -> None:
        self.__class__ = resolve_name(target)
        vars(self).update(state)


class _FormerClassifier(_Former):
    def __setstate__(self, state: dict[str, Any]) -> None:
        added = dict.fromkeys(("model", "predictor", "unlabelled", "class_weight", "_saved", "_medians"))
        self._become("nlcore.apps.classifier:NoisyLabelClassifier", added)
        self.__setstate__(state)  # now scikit-learn's


class _FormerTerm(_Former):
    target: str

    def __setstate__(self, state: dict[str, Any]) -> None:
        tensors = {RENAMED.get(name, name): tensor for name, tensor in state["_buffers"].items()}
        self._become(self.target, vars(resolve_name(self.target)(**tensors)))


class _FormerPanel(_Former):
    def __setstate__(self, state: dict[str, Any]) -> None:
        buffers, (scaling, *members) = state["_buffers"], state["_modules"]["terms"].values()
        model = resolve_name(ENSEMBLE)(
            scaling=scaling,
            members=members,
            weights=buffers["blend"],
            offsets=buffers["offsets"],
            present=buffers["present"],
            reads_raw=buffers["present"]
            .new_tensor([type(each).__name__ == "Forest" for each in members])
            .bool(),
        )
        target = "nlcore.api.fitted:FittedNetwork"
        network = resolve_name(target)(model.float(), state["_shape"]).to(buffers["mean"].dtype).eval()
        self._become(target, vars(network))


_NETWORKS = {name: f"nlcore.api.network:{name}" for name in ("KeepsLayout", "Model", "Network")}
_FORMER_MODULES: dict[str, Mapping[str, str | type]] = {
    "nlcore.classifier": {"NoisyLabelClassifier": _FormerClassifier},
    "nlcore.network": _NETWORKS,
    "nlcore.api.inputs.kind": {"Shape": "nlcore.api.input_kind:Shape"},
    "nlcore.api.inputs.framing": {"Framing": "nlcore.api.framing:Framing"},
    "nlcore.api.inputs.features": {"Features": "nl_plugins.inputs.features:Features"},
    "nlcore.api.inputs.images": {"Images": "nl_plugins.inputs.images:Images"},
    "nlcore.api.inputs.text": {"Text": "nl_plugins.inputs.text:Text"},
    "nlcore.panel.network": {"PanelNetwork": _FormerPanel},
    "nlcore.panel.terms": {
        name: type(name, (_FormerTerm,), {"target": each}) for name, each in TERMS.items()
    },
}
"""By a module that no longer exists: where each of its classes is now, or what converts it."""


def upgrade_pickled_model(state: dict[str, Any], no_calibration: object) -> dict[str, Any]:
    """A `Model` of format 1 has neither a calibration nor a supplement."""
    return state if "calibration" in state else state | {"calibration": no_calibration, "supplement": None}


def register_former_modules() -> None:
    """`pickle` finds them in `sys.modules`. A class is imported only when it is asked for."""
    for name, classes in _FORMER_MODULES.items():
        module = ModuleType(name)
        vars(module)["__getattr__"] = partial(_former_class, classes)
        sys.modules[name] = module


def _former_class(classes: Mapping[str, str | type], name: str) -> object:
    if name not in classes:
        raise AttributeError(name)
    found = classes[name]
    return resolve_name(found) if isinstance(found, str) else found
