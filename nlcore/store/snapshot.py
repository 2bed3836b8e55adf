"""Plugin state as named tensors plus JSON: for checkpoints, and for going back to the best epoch."""

import copy
import json
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import torch
from torch import Tensor, nn

from nlcore.api import SparseScores, UsageError
from nlcore.store.portable import from_stored, to_stored

Owners = Mapping[str, Any]
"""attrs instances with `state` fields, by the name that their state is saved under."""


@attrs.frozen
class Snapshot:
    tensors: dict[str, Tensor] = attrs.Factory(dict)
    values: dict[str, Any] = attrs.Factory(dict)

    def cloned(self, device: str | None = None) -> "Snapshot":
        tensors = {name: tensor.to(device, copy=True) for name, tensor in self.tensors.items()}
        return Snapshot(tensors, copy.deepcopy(self.values))


def joined(parts: Mapping[str, Snapshot]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Several snapshots as one file holds them."""
    tensors = {
        f"{part}/{name}": tensor for part, each in parts.items() for name, tensor in each.tensors.items()
    }
    return {part: each.values for part, each in parts.items()}, tensors


def parted(values: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> dict[str, Snapshot]:
    parts = {part: Snapshot({}, own) for part, own in values.items()}
    for key, tensor in tensors.items():
        part, _, name = key.partition("/")
        parts[part].tensors[name] = tensor
    return parts


def _slots(owners: Owners) -> Iterator[tuple[str, Any, str]]:
    for prefix, owner in owners.items():
        for field in attrs.fields(type(owner)):
            is_own_part = (
                field.metadata.get("part") and not field.metadata["kind"]
            )  # a predictor has no state
            if field.metadata.get("state") or is_own_part:
                name, value = f"{prefix}.{field.name.lstrip('_')}", getattr(owner, field.name)
                if attrs.has(type(value)) and hasattr(value, "kind"):
                    yield from _slots({name: value})
                else:
                    yield name, owner, field.name


def _is_list_of(kind: type, value: object) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(item, kind) for item in value)


def _as_module(value: Any) -> nn.Module | None:
    if _is_list_of(nn.Module, value):
        return nn.ModuleList(value)
    return value if isinstance(value, nn.Module) else None


def has_state(owners: Owners) -> bool:
    return any(_slots(owners))


def named_modules(owners: Owners) -> dict[str, nn.Module]:
    found = {name: _as_module(getattr(owner, field)) for name, owner, field in _slots(owners)}
    return {name: module for name, module in found.items() if module is not None}


def modules(owners: Owners) -> list[nn.Module]:
    return [*named_modules(owners).values()]


def move_tensors(owners: Owners, device: torch.device) -> None:
    for _, owner, field in _slots(owners):
        value = getattr(owner, field)
        if isinstance(value, Tensor):
            setattr(owner, field, value.to(device))
        elif _is_list_of(Tensor, value):
            setattr(owner, field, [tensor.to(device) for tensor in value])


def capture(owners: Owners) -> Snapshot:
    """The live state, which may change with it: `cloned` gives a copy."""
    snapshot = Snapshot()
    for name, owner, field in _slots(owners):
        value = getattr(owner, field)
        if (module := _as_module(value)) is not None:
            stored = to_stored(module, module.state_dict())
            snapshot.tensors.update({f"{name}.{key}": tensor for key, tensor in stored.items()})
        elif isinstance(value, SparseScores):
            parts = {
                "classes": value.classes,
                "entries": value.entries,
                "width": torch.tensor(value.shape[1]),
            }
            snapshot.tensors.update({f"{name}.{key}": tensor for key, tensor in parts.items()})
        elif isinstance(value, Tensor):
            snapshot.tensors[name] = value.detach()
        elif _is_list_of(Tensor, value):
            snapshot.tensors.update({f"{name}.{index}": item.detach() for index, item in enumerate(value)})
        else:
            try:
                json.dumps(value)
            except TypeError:
                raise UsageError(
                    f"The state {type(owner).__name__}.{field} holds a {type(value).__name__}, which cannot be "
                    "saved. Use a tensor, a module, a JSON value, or a list of tensors or of modules."
                ) from None
            snapshot.values[name] = value
    return snapshot


def load(module: nn.Module, stored: Mapping[str, Tensor], name: str) -> None:
    try:
        module.load_state_dict(from_stored(module, stored))
    except RuntimeError as error:
        raise UsageError(
            f"The stored weights of {name} do not fit the module that is built now. Install the versions of the "
            f"plugins and libraries that stored them, or newer libraries. {error}"
        ) from None


def restore(owners: Owners, snapshot: Snapshot, device: torch.device) -> None:
    """State that the snapshot lacks, such as a field that a later release added, stays as `setup` left it."""
    for name, owner, field in _slots(owners):
        prefix = f"{name}."
        below = {key[len(prefix) :]: item for key, item in snapshot.tensors.items() if key.startswith(prefix)}
        if (module := _as_module(getattr(owner, field))) is not None:
            if below:
                load(module, below, name)
        elif name in snapshot.values:
            setattr(owner, field, copy.deepcopy(snapshot.values[name]))
        elif name in snapshot.tensors:
            setattr(owner, field, snapshot.tensors[name].to(device, copy=True))
        elif below.keys() == {"classes", "entries", "width"}:
            scores = SparseScores.of(below["classes"], below["entries"], int(below["width"]))
            setattr(owner, field, scores.to(device, copy=True))
        elif below:
            if "0" not in below:
                raise UsageError(
                    f"{type(owner).__name__}.{field} was saved as a module, but is none after `setup`. "
                    "Create every module in `setup`."
                )
            setattr(owner, field, [below[str(index)].to(device, copy=True) for index in range(len(below))])
