"""How a `FittedModel` is put together, as JSON. With its tensors, that is enough to build it again."""

import sys
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from torch import Tensor, nn

from nlcore.api import FittedModel, UsageError, discover


def layout_of(model: nn.Module) -> Any:
    if isinstance(model, nn.ModuleList):
        return [layout_of(each) for each in model]
    parts = {name: layout_of(part) for name, part in model.named_children()}
    return {"class": f"{type(model).__module__}:{type(model).__qualname__}", "parts": parts}


def rebuilt(layout: Any, tensors: Mapping[str, Tensor], prefix: str) -> Any:
    """Its tensors are those whose names start with `prefix`."""
    if isinstance(layout, list):
        return [rebuilt(each, tensors, f"{prefix}{index}.") for index, each in enumerate(layout)]
    below = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    own = {name: tensor for name, tensor in below.items() if "." not in name}
    parts = {name: rebuilt(part, tensors, f"{prefix}{name}.") for name, part in layout["parts"].items()}
    return _model_class(layout["class"])(**own, **parts)


def _model_class(target: str) -> type[FittedModel]:
    """A file may name any module, so only those of nl and of installed plugins are imported."""
    module = target.partition(":")[0]
    found = None
    if module in sys.modules or module.partition(".")[0] in {"nlcore", *discover().packages}:
        try:
            found = resolve_name(target)
        except (ImportError, AttributeError, ValueError):
            found = None
    if not (isinstance(found, type) and issubclass(found, FittedModel)):
        raise UsageError(
            f"The model has a part of the class {target}, which is not installed. Install the plugin that it was "
            "trained with, or import that module first."
        )
    return found
