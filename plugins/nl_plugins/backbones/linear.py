import attrs
from torch import nn

from nlcore import Backbone


@attrs.define
class Linear(Backbone):
    """The inputs are the features, so the network is a multinomial logistic regression."""

    def recipe(self) -> dict[str, object]:
        return {"train.precision": "fp32"}

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        return nn.Flatten()
