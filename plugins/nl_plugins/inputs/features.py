"""Rows of numbers."""

from typing import Any

import torch
from torch import Tensor

from nlcore import InputKind, UsageError

_ROBUST_WIDTH = 256
_MOST_WIDENED = 2**26  # values


class Features(InputKind):
    """Batched as float32 (N, D). They are stored so too, unless they are many and came as float16."""

    name = "features"

    def stored(self, values: Any) -> Tensor:
        inputs = self.as_tensor(values)
        stays_half = inputs.dtype == torch.float16 and inputs.numel() > _MOST_WIDENED
        inputs = inputs.contiguous() if stays_half else super().stored(inputs)
        if not all(extreme.isfinite() for extreme in inputs.aminmax()):
            row, column = (~inputs.isfinite()).nonzero()[0].tolist()
            raise UsageError(
                f"Feature {column} of row {row} (counting from 0) is NaN or infinite. "
                "Fill in or remove such values."
            )
        return inputs

    def perturbed(self, inputs: Tensor, strong: bool) -> Tensor:
        """Gaussian noise in units of each feature's spread. Few features bear less, as no other repeats them."""
        scale = (1 if strong else 0.1) * min(1, inputs.shape[1] / _ROBUST_WIDTH) ** 0.5
        return inputs.addcmul(torch.randn_like(inputs), inputs.std(0, correction=0), value=scale)

    def in_words(self, shape: tuple[int, ...]) -> str:
        return f"rows of {shape[0]} features"
