"""How a `FittedModel` is put together, as JSON. With its tensors, that is enough to build it again."""

import sys
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor, nn

from nlcore.api import FittedModel, UsageError, discover


def layout_of(model: nn.Module) -> Any:
    if isinstance(model, nn.ModuleList):
        return [layout_of(each) for each in model]
    parts = {name: layout_of(part) for name, part in model.named_children() if _is_part(part)}
    return {"class": f"{type(model).__module__}:{type(model).__qualname__}", "parts": parts}


def _is_part(module: nn.Module) -> bool:
    """Other modules are layers that a model's own `__init__` makes."""
    listed = module if isinstance(module, nn.ModuleList) else [module]
    return all(isinstance(each, FittedModel) for each in listed)


def require_storable(model: FittedModel, features: Tensor) -> None:
    """Before a run trains, since a model that does not open again would show only afterwards."""
    remedy = "Pass all that it needs to its constructor, as tensors, and make any layers there."
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            again = rebuilt(layout_of(model), model.state_dict(), "").eval()
            same = torch.allclose(again(features), model.eval()(features), atol=1e-5)
    except (AttributeError, TypeError, RuntimeError) as error:
        raise UsageError(
            f"A fitted model cannot be built again from its parts ({error}). {remedy}"
        ) from error
    if not same:
        raise UsageError(f"Built again from its parts, a fitted model gives other scores. {remedy}")


def rebuilt(layout: Any, tensors: Mapping[str, Tensor], prefix: str) -> Any:
    """Its tensors are those whose names start with `prefix`."""
    if isinstance(layout, list):
        return [rebuilt(each, tensors, f"{prefix}{index}.") for index, each in enumerate(layout)]
    below = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    own = {name: tensor for name, tensor in below.items() if "." not in name}
    parts = {name: rebuilt(part, tensors, f"{prefix}{name}.") for name, part in layout["parts"].items()}
    model = _model_class(layout["class"])(**own, **parts)
    model.load_state_dict(below)  # for its own layers
    return model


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
