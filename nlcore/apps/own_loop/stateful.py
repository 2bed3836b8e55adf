"""A torch module around objects whose `state` fields a run's checkpoint would hold."""

import json
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from nlcore.store import Snapshot, snapshot

_VALUES = "values"


class Stateful(nn.Module):
    """Their modules are its children, and their other state is in its `state_dict`, all as tensors.

    That state is no buffer: a plugin may replace it by one of another shape, and DDP would send it at every step.
    """

    def __init__(self, owners: snapshot.Owners) -> None:
        super().__init__()
        self._owners, self._device = owners, torch.device("cpu")
        self._children = snapshot.named_modules(owners)
        for name, module in self._children.items():
            self.add_module(name.replace(".", "_"), module)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """It follows a model to its device, and stays in float32: bfloat16 cannot resolve T's small entries."""
        self._move_to(fn(torch.zeros((), device=self._device)).device)
        return self

    def _move_to(self, device: torch.device) -> None:
        self._device = device
        snapshot.move_tensors(self._owners, device)
        for module in self.children():
            module.to(device)

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        state, of_children = snapshot.capture(self._owners), tuple(f"{name}." for name in self._children)
        for name, tensor in state.tensors.items():
            if not name.startswith(of_children):
                destination[f"{prefix}state.{name}"] = tensor
        destination[prefix + _VALUES] = torch.tensor([*json.dumps(state.values).encode()], dtype=torch.uint8)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Tensor],
        prefix: str,
        metadata: Any,
        strict: bool,
        missing: list[str],
        *_: Any,
    ) -> None:
        if prefix + _VALUES not in state_dict:
            missing.append(prefix + _VALUES)
            return
        start = f"{prefix}state."
        tensors = {
            name.removeprefix(start): each for name, each in state_dict.items() if name.startswith(start)
        }
        values = json.loads(bytes(state_dict[prefix + _VALUES].tolist()))
        snapshot.restore(self._owners, Snapshot(tensors, values), self._device)
