import math
from functools import lru_cache

import attrs
import torch
from attrs.validators import ge, gt, le
from torch import Tensor

from nlcore import Data, Noise, NoiseModel, option


@attrs.define
class Instance(NoiseModel):
    """Each sample flips with its own rate, to a class that a random linear map of its input favours.

    The rate is drawn from a normal around r, cut to [0, `largest_rate`], so the mean lies above a small r.
    Pixels are taken raw, from 0 to 255, as in the released generators; that puts nearly all of a sample's
    flips on one class. Every row of T(x) follows the same rule, so that none gives the clean label away.
    """

    paper = "Xia et al., NeurIPS 2020"
    argument = "rate"

    rate: float = option(0.2, "The centre of the flip rates.", ge(0), le(1))
    spread: float = option(0.1, "Their standard deviation.", ge(0))
    largest_rate: float = option(1.0, "Their upper bound; BLTM's code uses 0.6.", gt(0), le(1))
    scale: float = option(1.0, "Multiplies the inputs. Smaller values spread the flips over classes.", ge(0))
    shared_map: bool = option(False, "Use one linear map for all classes, as MEIDTM's code does.")

    def __attrs_post_init__(self) -> None:
        if self.rate > self.largest_rate:
            raise ValueError(f"'rate' must be <= largest_rate ({self.largest_rate}): {self.rate}")

    def flip_rates(self, count: int) -> Tensor:
        if not self.spread:
            return torch.full((count,), float(self.rate))
        low, high = torch.special.ndtr(
            (torch.tensor([0, self.largest_rate]).double() - self.rate) / self.spread
        )
        normal: Tensor = torch.special.ndtri(low + (high - low) * torch.rand(count, dtype=torch.float64))
        return (self.rate + self.spread * normal).clamp(0, self.largest_rate).float()

    def corrupt(self, data: Data) -> Noise:
        samples, num_classes = data.train, len(data.classes)
        width = math.prod(samples.shape)
        rates, seed = self.flip_rates(len(samples)), int(torch.randint(2**40, ()))

        # All K maps together are d x K x K, so only as many as fit in 256 MB are kept.
        @lru_cache(maxsize=max(1, 2**26 // (width * num_classes)))
        def linear_map(index: int) -> Tensor:
            return torch.randn(width, num_classes, generator=torch.Generator().manual_seed(seed + index))

        def rows_of_t(rows: Tensor, classes: Tensor) -> Tensor:
            scores = torch.empty(len(rows), num_classes)
            for index in classes.unique().tolist():
                for members in (classes == index).nonzero().squeeze(1).split(max(1, 2**24 // width)):
                    inputs = samples.read(rows[members]).flatten(1).float() * self.scale
                    scores[members] = inputs @ linear_map(0 if self.shared_map else index)
            own, flip = classes.unsqueeze(1), rates[rows].unsqueeze(1)
            return (flip * scores.scatter(1, own, -torch.inf).softmax(1)).scatter(1, own, 1 - flip)

        return Noise.drawn(rows_of_t, samples.labels)
