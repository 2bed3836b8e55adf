"""A pickled classifier names its classes by module, and some have moved since."""

import sys
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from types import ModuleType

_MOVED = {
    "nlcore.classifier": {"NoisyLabelClassifier": "nlcore.apps.classifier"},
    "nlcore.network": dict.fromkeys(["KeepsLayout", "Model", "Network"], "nlcore.api.network"),
    "nlcore.api.inputs.kind": {"Shape": "nlcore.api.input_kind"},
    "nlcore.api.inputs.framing": {"Framing": "nlcore.api.framing"},
    "nlcore.api.inputs.features": {"Features": "nl_plugins.inputs.features"},
    "nlcore.api.inputs.images": {"Images": "nl_plugins.inputs.images"},
    "nlcore.api.inputs.text": {"Text": "nl_plugins.inputs.text"},
}
"""By a module that no longer exists: where each of its classes is now."""


def register_former_modules() -> None:
    """`pickle` finds them in `sys.modules`. A class is imported only when it is asked for."""
    for name, homes in _MOVED.items():
        module = ModuleType(name)
        vars(module)["__getattr__"] = partial(_moved_class, homes)
        sys.modules[name] = module


def _moved_class(homes: Mapping[str, str], name: str) -> object:
    if name not in homes:
        raise AttributeError(name)
    return getattr(import_module(homes[name]), name)
