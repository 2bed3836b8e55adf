"""Builds a backbone's module, with its weights and preprocessing, and puts it on the hardware."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor, nn

from nlcore.api import Encoder, Network, Samples, UsageError, shaped
from nlcore.config import Chosen, Settings
from nlcore.engine.hardware import Hardware
from nlcore.engine.splits import spread

E = TypeVar("E", bound=Encoder)
_ROWS_FOR_MEDIANS, _SWOLLEN = 2000, 3
_MAD_TO_STD = 1.4826  # for a Gaussian


class NetworkMaker:
    """Without the backbone's own mean and std, those of the samples' `rows` are used, if any are given."""

    def __init__(
        self, backbone: Chosen, samples: Samples, rows: Tensor | None, settings: Settings, hardware: Hardware
    ) -> None:
        self._backbone, self._compile, self._hardware = backbone, settings.train.compile, hardware
        self._averages_flips = settings.data.flip and settings.data.average_flips
        kind, shape, side = samples.kind, samples.shape, settings.data.image_size
        if side and "image_size" in kind.settings:
            shape = shaped(kind, (shape[0], side, side))
        spec = backbone.plugin.input_spec(shape)
        self.shape = shaped(kind, spec.shape, spec.framing)
        self._mean, self._std = torch.zeros(1), torch.ones(1)
        if spec.mean is not None and spec.std is not None:
            self._mean, self._std = torch.tensor(spec.mean), torch.tensor(spec.std)
        elif rows is not None:
            self._mean, self._std = _statistics(samples, rows)
            if spec.robust:
                self._mean, self._std = _robust(samples, rows, self._mean, self._std)

    def network(self, outputs: int) -> Network:
        network = self.encoder(partial(Network, outputs=outputs))
        network.averages_flips = self._averages_flips
        return network

    def encoder(self, wrap: Callable[[nn.Module, tuple[int, ...]], E]) -> E:
        module = self._backbone.plugin.build(self.shape)
        self._backbone.plugin.load_weights(module)
        try:
            encoder = wrap(module, self.shape)
        except (RuntimeError, AssertionError, ValueError) as error:
            resizable = "image_size" in self.shape.kind.settings
            remedy = "Set a larger --image-size, or choose" if resizable else "Choose"
            raise UsageError(
                f"The backbone {self._backbone.label} cannot take inputs of shape {self.shape} ({error}). "
                f"{remedy} another backbone."
            ) from error
        encoder.mean.view(-1).copy_(self._mean)
        encoder.std.view(-1).copy_(self._std)
        attach(encoder, self._hardware)
        if self._compile:
            encoder.backbone.compile()
        return encoder.eval()


def attach(encoder: Encoder, hardware: Hardware) -> None:
    encoder.runner = hardware.execute
    hardware.place(encoder)


def _statistics(samples: Samples, rows: Tensor) -> tuple[Tensor, Tensor]:
    channels, size = samples.shape[0], math.prod(samples.shape)
    # With one value a channel, every row is used: a rare feature that a sample missed would be scaled wrongly.
    if size > channels or not isinstance(samples.inputs, Tensor):
        rows = rows[spread(len(rows), max(64, 2**23 // size))]
    sums, count, origin = torch.zeros(2, channels, dtype=torch.float64), 0, None
    for chunk in rows.split(max(1, 2**21 // size)):
        values = samples.kind.batched(samples.read(chunk)).movedim(1, -1).flatten(0, -2).double()
        # Measured from one of the values, the spread of timestamps is not lost in rounding.
        origin = values[0].clone() if origin is None else origin
        sums += torch.stack([values.sub_(origin).sum(0), values.square().sum(0)])
        count += len(values)
    mean, square = sums / count
    std = (square - mean**2).clamp_min(0).sqrt()
    mean = mean + origin
    return mean.float(), torch.where(std > 1e-6 * mean.abs(), std, (1e-6 * mean.abs()).clamp_min(1)).float()


def _robust(samples: Samples, rows: Tensor, mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
    """A column keeps its mean and deviation unless outliers have swollen them. So does one that is mostly one value."""
    values = samples.read(rows[spread(len(rows), _ROWS_FOR_MEDIANS)])
    median = values.median(0).values
    deviation = _MAD_TO_STD * (values - median).abs().median(0).values
    is_heavy = (deviation > 0) & (std > _SWOLLEN * deviation)
    return torch.where(is_heavy, median, mean), torch.where(is_heavy, deviation, std)
