"""A step's tensors as the caller hands them over: checked, and joined over the processes."""

from typing import Any

import torch
from torch import Tensor, distributed

from nlcore.api import UsageError


def as_classes(values: Any, name: str) -> Tensor:
    """One integer from 0 for each sample, as labels and ids are."""
    try:
        numbers = values if isinstance(values, Tensor) else torch.tensor([*values])
    except (TypeError, ValueError, RuntimeError):
        numbers = torch.zeros(())
    if numbers.ndim != 1 or numbers.is_floating_point():
        found = (
            f"{values.dtype} of shape {tuple(values.shape)}"
            if isinstance(values, Tensor)
            else type(values).__name__
        )
        raise UsageError(
            f"{name} must be a tensor or a list with one integer from 0 for each sample, not this {found}."
        )
    return numbers.long()


def require_logits(logits: Any, num_classes: int | None, **by_sample: Tensor | None) -> None:
    if not (isinstance(logits, Tensor) and logits.ndim == 2 and logits.shape[1] > 1):
        found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise UsageError(
            f"logits must be a (batch, classes) tensor, with two columns for two classes, not {found}."
        )
    if num_classes not in (None, logits.shape[1]):
        raise UsageError(
            f"The logits have {logits.shape[1]} columns for {num_classes} classes. If some have no label, give "
            f"num_classes={logits.shape[1]}."
        )
    for name, values in by_sample.items():
        if values is not None and len(values) != len(logits):
            raise UsageError(f"There are {len(logits)} rows of logits but {len(values)} {name}.")


def require_below(numbers: Tensor, end: int, name: str) -> None:
    """Only on the CPU, as reading them would make a GPU wait."""
    if numbers.device.type == "cpu" and (outside := (numbers < 0) | (numbers >= end)).any():
        raise UsageError(f"{name} must lie from 0 to {end - 1}, and one is {int(numbers[outside][0])}.")


def whole_batch(*parts: Tensor | None) -> list[Any]:
    """The rows of all processes, so that each computes the same loss and keeps the same state.

    The own rows keep their gradient, multiplied by the number of processes, by which DDP divides it again.
    """
    if not (distributed.is_available() and distributed.is_initialized()):
        return [*parts]
    first = next(part for part in parts if part is not None)
    sizes = torch.zeros(distributed.get_world_size(), dtype=torch.long, device=first.device)
    sizes[distributed.get_rank()] = len(first)
    distributed.all_reduce(sizes)
    return [None if part is None else _joined(part, sizes.tolist()) for part in parts]


def _joined(own: Tensor, sizes: list[int]) -> Tensor:
    padded = own.new_zeros(max(sizes), *own.shape[1:])
    padded[: len(own)] = own.detach()
    gathered = [torch.empty_like(padded) for _ in sizes]
    distributed.all_gather(gathered, padded)
    rows = [part[:size] for part, size in zip(gathered, sizes, strict=True)]
    if own.requires_grad:
        rows[distributed.get_rank()] = own.detach() + len(sizes) * (own - own.detach())
    return torch.cat(rows)
