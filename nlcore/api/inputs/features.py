"""Rows of numbers."""

from typing import Any

from torch import Tensor

from nlcore.api.errors import UsageError
from nlcore.api.inputs.kind import InputKind


class Features(InputKind):
    """Stored and batched as float32 (N, D)."""

    name = "features"

    def stored(self, values: Any) -> Tensor:
        inputs = super().stored(values)
        if not all(extreme.isfinite() for extreme in inputs.aminmax()):
            row, column = (~inputs.isfinite()).nonzero()[0].tolist()
            raise UsageError(
                f"Feature {column} of row {row} (counting from 0) is NaN or infinite. "
                "Fill in or remove such values."
            )
        return inputs

    def in_words(self, shape: tuple[int, ...]) -> str:
        return f"rows of {shape[0]} features"
