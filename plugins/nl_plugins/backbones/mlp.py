import math

import attrs
from attrs.validators import ge
from torch import nn

from nl_plugins.backbones.squashing import applies, first_layer, robust_option
from nlcore import Backbone, InputSpec, option


@attrs.define
class Mlp(Backbone):
    """One hidden ReLU layer on the flattened inputs."""

    width: int = option(256, "The hidden layer's width.", ge(1))
    robust: bool = robust_option()

    def recipe(self) -> dict[str, object]:
        return {"train.precision": "fp32", "train.lr": 1e-3, "train.weight_decay": 0.5}

    def input_spec(self, shape: tuple[int, ...]) -> InputSpec:
        return attrs.evolve(super().input_spec(shape), robust=applies(self.robust, shape))

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        return nn.Sequential(
            first_layer(self.robust, shape), nn.Linear(math.prod(shape), self.width), nn.ReLU()
        )
