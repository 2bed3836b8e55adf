"""Texts. They travel as their own bytes, so each backbone applies its own tokeniser."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from nlcore import InputKind, Samples, UsageError

TEXT_BYTES = 4096
"""Of each text: about 800 English words, which is more than most encoders read."""


def _is_blank(value: Any) -> bool:
    """White space, or a frame's mark for a missing value."""
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    return value is None or is_nan or str(value).strip() in ("", "<NA>", "NaT")


class Text(InputKind):
    """Stored and batched as uint8 (N, 4096): UTF-8, filled up with zeros. `shown` gives a row's text back."""

    name = "text"
    dtype = torch.uint8
    frozen_backbone = "backbone for text"

    def stored(self, values: Any) -> Tensor:
        values = ["" if _is_blank(value) else value for value in values]
        if not all(isinstance(value, str) for value in values):
            raise UsageError(
                "The model takes text, but these are no texts. Give it a list or a column of them."
            )
        encoded = np.array(
            [value[:TEXT_BYTES].encode(errors="replace") for value in values], f"S{TEXT_BYTES}"
        )
        return torch.from_numpy(encoded.view(np.uint8).reshape(-1, TEXT_BYTES))

    def perturbed(self, inputs: Tensor, strong: bool) -> Tensor:
        """Words are left out at random."""
        words = (inputs == ord(" ")).cumsum(1)
        dropped = torch.rand(len(inputs), TEXT_BYTES + 1, device=inputs.device) < (0.3 if strong else 0.05)
        return inputs.masked_fill(dropped.gather(1, words) & (inputs > 0), ord(" "))

    def shown(self, stored: Tensor) -> str:
        return stored.cpu().numpy().tobytes().rstrip(b"\0").decode(errors="ignore")

    def in_words(self, shape: tuple[int, ...]) -> str:
        return "texts"

    def backbone(self, samples: Samples, on_cpu: bool) -> tuple[str, str]:
        return self.frozen_backbone, "as the inputs are text"

    def suits_freezing(self, samples: Samples) -> bool:
        return True

    def length(self, shape: tuple[int, ...], large_backbone: bool) -> float:
        return 0.2  # a pretrained encoder is tuned within a few epochs
