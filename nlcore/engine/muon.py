"""Muon (Jordan et al., 2024): momentum whose update is orthogonalised, for a network's hidden weight matrices."""

from typing import Any

import torch
from torch import Tensor, nn

from nlcore.api import Network, Optimiser

_QUINTIC = (3.4445, -4.775, 2.0315)  # steep at 0, so that few steps lift the small singular values
_STEPS = 3
_ADAM_RMS = 0.2  # of a typical update of AdamW's, at a rate of 1 (Liu et al., 2025)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values of about 1, by Newton-Schulz iterations."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_STEPS):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix


def hidden_weights(module: nn.Module) -> list[Tensor]:
    """Those of its linear and convolutional layers, each once, less a network's head."""
    heads = [part.head for part in module.modules() if isinstance(part, Network)]
    layers = (
        part for part in module.modules() if isinstance(part, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d)
    )
    return [*dict.fromkeys(layer.weight for layer in layers if layer not in heads)]


class Muon(torch.optim.AdamW):
    """All other parameters follow AdamW, without weight decay. One learning rate serves both.

    torch's own Muon takes no convolution's kernel.
    """

    def __init__(self, module: nn.Module, settings: Optimiser, dtype: torch.dtype) -> None:
        super().__init__(module.parameters(), settings.lr, weight_decay=0)
        self._hidden, self._settings, self._dtype = hidden_weights(module), settings, dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        lr, momentum = self.param_groups[0]["lr"], self._settings.momentum
        for weight in self._hidden:
            if weight.grad is None:
                continue
            if "exp_avg" not in (kept := self.state[weight]):
                kept["exp_avg"] = torch.zeros_like(weight)
            average = kept["exp_avg"]
            nesterov = weight.grad.add(average.mul_(momentum).add_(weight.grad), alpha=momentum).flatten(1)
            update = orthogonalised(nesterov.to(self._dtype)).reshape(weight.shape)
            weight.mul_(1 - lr * self._settings.weight_decay)
            weight.sub_(update, alpha=lr * _ADAM_RMS * max(nesterov.shape) ** 0.5)
            weight.grad = None  # so that AdamW passes over it
        return super().step(closure)
