"""Builds a backbone's module, with its weights and preprocessing, and puts it on the hardware."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import nn

from nlcore.config import Config
from nlcore.engine.hardware import Hardware
from nlcore.errors import UsageError
from nlcore.network import Encoder, InputSpec
from nlcore.sources import Backbone

E = TypeVar("E", bound=Encoder)


def input_spec(backbone: Backbone, shape: tuple[int, ...], size: int | None) -> InputSpec:
    return backbone.input_spec((shape[0], size, size) if size and len(shape) == 3 else shape)


def new_encoder(
    config: Config,
    backbone: Backbone,
    spec: InputSpec,
    hardware: Hardware,
    wrap: Callable[[nn.Module, tuple[int, ...]], E],
) -> E:
    module = backbone.build(spec.shape)
    backbone.load_weights(module)
    try:
        encoder = wrap(module, spec.shape)
    except (RuntimeError, AssertionError, ValueError) as error:
        remedy = "Set a larger --image-size, or choose" if len(spec.shape) == 3 else "Choose"
        raise UsageError(
            f"The backbone {config.label(backbone)} cannot take inputs of shape {spec.shape} ({error}). "
            f"{remedy} another backbone."
        ) from error
    if spec.mean is not None and spec.std is not None:
        encoder.mean.view(-1).copy_(torch.tensor(spec.mean))
        encoder.std.view(-1).copy_(torch.tensor(spec.std))
    attach(encoder, hardware)
    if config.settings.train.compile:
        encoder.backbone.compile()
    return encoder.eval()


def attach(encoder: Encoder, hardware: Hardware) -> None:
    encoder._execute = hardware.execute
    hardware.place(encoder)
