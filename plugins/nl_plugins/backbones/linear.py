import attrs
from torch import nn

from nl_plugins.backbones.squashing import applies, first_layer, robust_option
from nlcore import Backbone, InputSpec


@attrs.define
class Linear(Backbone):
    """The inputs are the features, so the network is a multinomial logistic regression."""

    robust: bool = robust_option()

    def recipe(self) -> dict[str, object]:
        return {"train.precision": "fp32"}

    def input_spec(self, shape: tuple[int, ...]) -> InputSpec:
        return attrs.evolve(super().input_spec(shape), robust=applies(self.robust, shape))

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        return first_layer(self.robust, shape)
