import math

import attrs
from attrs.validators import ge
from torch import nn

from nlcore import Backbone, option


@attrs.define
class Mlp(Backbone):
    """One hidden ReLU layer on the flattened inputs."""

    width: int = option(256, "The hidden layer's width.", ge(1))

    def recipe(self) -> dict[str, object]:
        return {"train.precision": "fp32", "train.lr": 1e-3, "train.weight_decay": 0.5}

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), self.width), nn.ReLU())
