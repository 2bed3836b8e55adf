"""Texts. They travel as their own bytes, so each backbone applies its own tokeniser."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nlcore import InputKind, Samples, UsageError

TEXT_BYTES = 4096
"""Of each text: about 800 English words, which is more than most encoders read."""


def _is_blank(value: Any) -> bool:
    """White space, or a frame's mark for a missing value."""
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    return value is None or is_nan or str(value).strip() in ("", "<NA>", "NaT")


class TextOfRow(str):
    """A table's text, which carries the features of its row's other columns."""

    columns: NDArray[np.float32]


def texts_with_columns(texts: Iterable[str], features: NDArray[np.float32]) -> NDArray[np.object_]:
    rows = np.empty(len(features), object)
    for index, text in enumerate(texts):
        rows[index] = TextOfRow(text)
        rows[index].columns = features[index]
    return rows


def columns_of(stored: Tensor) -> Tensor | None:
    """(B, D): the features that these stored texts carry, if any."""
    if stored.shape[1] <= TEXT_BYTES:
        return None
    return stored[:, TEXT_BYTES:].clone(memory_format=torch.contiguous_format).view(torch.float32)


class Text(InputKind):
    """Stored and batched as uint8 (N, 4096): UTF-8, filled up with zeros. `shown` gives a row's text back.

    For a frozen encoder, the bytes of a table's other features may follow.
    """

    name = "text"
    dtype = torch.uint8
    frozen_backbone = "backbone for text"
    second_backbone = "backbone for other languages"

    def stored(self, values: Any) -> Tensor:
        columns = [value.columns for value in values if isinstance(value, TextOfRow)]
        values = ["" if _is_blank(value) else value for value in values]
        if not all(isinstance(value, str) for value in values):
            raise UsageError(
                "The model takes text, but these are no texts. Give it a list or a column of them."
            )
        encoded = np.array(
            [value[:TEXT_BYTES].encode(errors="replace") for value in values], f"S{TEXT_BYTES}"
        )
        stored = encoded.view(np.uint8).reshape(-1, TEXT_BYTES)
        return torch.from_numpy(np.hstack([stored, np.stack(columns).view(np.uint8)]) if columns else stored)

    def perturbed(self, inputs: Tensor, strong: bool) -> Tensor:
        """Words are left out at random."""
        words = (inputs == ord(" ")).cumsum(1)
        dropped = torch.rand(len(inputs), TEXT_BYTES + 1, device=inputs.device) < (0.3 if strong else 0.05)
        return inputs.masked_fill(dropped.gather(1, words) & (inputs > 0), ord(" "))

    def shown(self, stored: Tensor) -> str:
        return stored[:TEXT_BYTES].cpu().numpy().tobytes().rstrip(b"\0").decode(errors="ignore")

    def in_words(self, shape: tuple[int, ...]) -> str:
        return "texts" if shape[0] <= TEXT_BYTES else "texts beside a table's other columns"

    def backbone(self, samples: Samples, on_cpu: bool) -> tuple[str, str]:
        return self.frozen_backbone, "as the inputs are text"

    def suits_freezing(self, samples: Samples) -> bool:
        return True

    def length(self, shape: tuple[int, ...], large_backbone: bool) -> float:
        return 0.2  # a pretrained encoder is tuned within a few epochs
