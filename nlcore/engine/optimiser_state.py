"""An optimiser's state, to and from the tensors of a checkpoint."""

import torch
from torch import Tensor, nn

from nlcore.store import from_stored, to_stored

_State = list[tuple[nn.Parameter, str, Tensor]]
"""An optimiser's state: a parameter, the name of an entry, and its value."""


def stored_state(module: nn.Module, optimiser: torch.optim.Optimizer) -> dict[str, dict[str, Tensor]]:
    """Each entry, such as `exp_avg`, is converted as a state dict is. One that has not begun is zero."""
    entries = {
        entry for state in optimiser.state.values() for entry, value in state.items() if value is not None
    }
    stored = {}
    for entry in sorted(entries):
        tensors = {
            name: optimiser.state.get(parameter, {})
            .get(entry, parameter.new_zeros(()))
            .expand(parameter.shape)
            for name, parameter in module.named_parameters()
        }
        stored[entry] = {name: _compact(entry, tensor) for name, tensor in to_stored(module, tensors).items()}
    return stored


def _compact(entry: str, tensor: Tensor) -> Tensor:
    """A count of steps takes its parameter's shape only to be converted."""
    return tensor[(0,) * tensor.ndim] if entry == "step" else tensor


def state_by_name(module: nn.Module, stored: dict[str, Tensor]) -> _State | None:
    entries: dict[str, dict[str, Tensor]] = {}
    for key, tensor in stored.items():
        entry, _, name = key.partition(".")
        shape = stored[f"exp_avg.{name}"].shape if entry == "step" else tensor.shape
        entries.setdefault(entry, {})[name] = tensor.expand(shape)
    state = []
    for entry, tensors in entries.items():
        own = from_stored(module, tensors)
        state += [(each, entry, _compact(entry, own[name])) for name, each in module.named_parameters()]
    return state
