"""What a transformers image processor does, read off its answers, since its settings differ by model."""

import inspect
import math
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from nl_plugins.backbones.hf_model import TransformersModule
from nlcore import Framing, InputSpec

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PROBE_SIDE = 256


def probed(processor: Any) -> tuple[InputSpec, bool]:
    """Its size, framing and normalisation, and whether it turns RGB into BGR."""

    def shown(pixels: Any) -> Tensor:
        picture = Image.fromarray(np.broadcast_to(pixels, (_PROBE_SIDE, 2 * _PROBE_SIDE, 3)).astype(np.uint8))
        values: Tensor = processor(images=picture, return_tensors="pt")["pixel_values"][0]
        return values.double()

    black, white, red = (shown(colour).flatten(1).median(1).values for colour in (0, 255, (255, 0, 0)))
    flips = bool(red[0] - black[0] < red[2] - black[2])
    # A stripe through the middle covers a quarter of a picture of 1 : 2, and more of what a crop leaves.
    rows, columns = np.indices((_PROBE_SIDE, 2 * _PROBE_SIDE, 1))[:2]
    tall, wide = (
        ((shown(255 * mask)[1] - black[1]) / (white[1] - black[1])).mean()
        for mask in (abs(rows + 0.5 - 128) < 32, abs(columns + 0.5 - 256) < 64)
    )
    side, bilinear = (
        shown(0).shape[1],
        int(getattr(processor, "resample", 3) or 0) == Image.Resampling.BILINEAR,
    )
    crop = side / max(side, round(side * float(tall) / 0.25))
    framing = Framing(crop, bool(wide < 1.5 * tall), "bilinear" if bilinear else "bicubic")
    mean, std = (each.flip(0) if flips else each for each in (black / (black - white), 1 / (white - black)))
    return InputSpec((3, side, side), mean=mean.tolist(), std=std.tolist(), framing=framing), flips


def has_class_token(model: Any) -> bool:
    return any("cls_token" in name or "class_embedding" in name for name, _ in model.named_parameters())


class Pooled(TransformersModule):
    """Where the model has no pooled output, its first token is read, or with `averages` the mean of all."""

    _flips = _averages = False  # as in pickles of earlier releases

    def __init__(self, model: Any, flips: bool, averages: bool) -> None:
        super().__init__()
        self.model, self._flips, self._averages = model, flips, averages
        if averages:  # cached features go by the module's tensors
            self.register_buffer("averages", torch.ones(1, dtype=torch.uint8))
        resizable = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self._keywords = {"interpolate_pos_encoding": True} if resizable else {}

    def forward(self, images: Tensor) -> Tensor:
        output = self.model(pixel_values=images.flip(1) if self._flips else images, **self._keywords)
        features: Tensor | None = getattr(output, "pooler_output", None)
        if features is None:
            states: Tensor = output.last_hidden_state
            tokens = states if states.ndim == 3 else states.mean((2, 3)).unsqueeze(1)
            features = tokens.mean(1) if self._averages else tokens[:, 0]
        return features.flatten(1)

    def probe(self, shape: tuple[int, ...]) -> Tensor:
        return self.forward(torch.arange(math.prod(shape)).remainder(251).view(1, *shape) / 125 - 1)
