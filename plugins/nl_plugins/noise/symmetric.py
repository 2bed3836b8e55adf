import attrs
import torch
from attrs.validators import ge, le

from nlcore import Data, Noise, NoiseModel, option


@attrs.define
class Symmetric(NoiseModel):
    """A label moves to each other class with chance r / (K - 1), so r is the share of labels that change.

    DivideMix's rate redraws over all K classes: multiply it by (K - 1) / K to compare.
    """

    argument = "rate"
    rate: float = option(0.2, "The share of labels that change.", ge(0), le(1))

    def corrupt(self, data: Data) -> Noise:
        count = len(data.classes)
        matrix = torch.full((count, count), self.rate / (count - 1)).fill_diagonal_(1 - self.rate)
        return Noise.drawn(matrix, data.train.labels)
