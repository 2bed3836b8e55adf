"""A fitted ensemble as a classifier."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nlcore import FittedModel

_CHUNK = 4096


def in_chunks(rows: Tensor, size: int) -> Sequence[Tensor]:
    """To bound the memory. An exported model takes any number of rows, so it cannot split them."""
    return [rows] if torch.compiler.is_exporting() else rows.split(size)


class EnsembleModel(FittedModel):
    scaling: FittedModel
    members: nn.ModuleList
    reads_raw: Tensor
    """For each member, whether it takes the inputs unscaled."""
    weights: Tensor
    offsets: Tensor
    present: Tensor
    """The classes that the members score."""

    def __init__(self, **parts: Any) -> None:
        super().__init__(**parts)
        self._reads_raw = self.reads_raw.tolist()  # an export cannot branch on a tensor

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([self._logits(chunk) for chunk in in_chunks(inputs, _CHUNK)])

    def _logits(self, inputs: Tensor) -> Tensor:
        logits, scaled = self.offsets.repeat(inputs.shape[0], 1), self.scaling(inputs)
        for weight, member, raw in zip(self.weights, self.members, self._reads_raw, strict=True):
            logits[:, self.present] += weight * member(inputs if raw else scaled)
        return logits
