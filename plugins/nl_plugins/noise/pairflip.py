import attrs
import torch
from attrs.validators import ge, le

from nlcore import Data, Noise, NoiseModel, option


@attrs.define
class PairFlip(NoiseModel):
    """A label moves to the next class with chance r. Beyond 0.5, the wrong label is the likelier one."""

    paper = "Han et al., NeurIPS 2018"
    argument = "rate"
    rate: float = option(0.2, "The share of labels that change.", ge(0), le(0.5))

    def corrupt(self, data: Data) -> Noise:
        identity = torch.eye(len(data.classes))
        return Noise.drawn(identity.lerp(identity.roll(1, 1), self.rate), data.train.labels)
