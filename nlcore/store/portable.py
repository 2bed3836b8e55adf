"""Tensors under names that outlast a library's version, for modules whose library renames its own."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]


@runtime_checkable
class Portable(Protocol):
    """A module that converts its state dict, or tensors shaped like it, to and from what files hold."""

    def to_stored(self, tensors: Tensors) -> Tensors: ...

    def from_stored(self, tensors: Tensors) -> Tensors: ...

    def probe(self, shape: tuple[int, ...]) -> Tensor:
        """Its features of a fixed input, which show whether another version computes the same."""


def to_stored(module: nn.Module, tensors: Mapping[str, Tensor]) -> Tensors:
    return _converted(module, tensors, lambda part, own: part.to_stored(own))


def from_stored(module: nn.Module, tensors: Mapping[str, Tensor]) -> Tensors:
    return _converted(module, tensors, lambda part, own: part.from_stored(own))


def _converted(
    module: nn.Module, tensors: Mapping[str, Tensor], convert: Callable[[Portable, Tensors], Tensors]
) -> Tensors:
    result = dict(tensors)
    for path, part in module.named_modules(remove_duplicate=False):
        # The class is asked, since checking an instance against a protocol is slow.
        if issubclass(type(part), Portable):
            prefix = f"{path}." if path else ""
            own = {name.removeprefix(prefix): result.pop(name) for name in tensors if name.startswith(prefix)}
            result |= {prefix + name: tensor for name, tensor in convert(part, own).items()}
    return result


def weights_checksum(module: nn.Module) -> str:
    """The same whatever the tensors' names and order. Integer buffers, which come and go, are left out."""
    digests = {
        hashlib.sha256(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data).digest()
        for tensor in to_stored(module, module.state_dict()).values()
        if tensor.is_floating_point() and tensor.numel()
    }
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:32]
