import math
from pathlib import Path
from pkgutil import resolve_name

import attrs
import torch
from attrs.validators import ge, le, lt
from torch import Tensor
from torch.nn.functional import interpolate

from nl_plugins.data import nl_data_sources
from nl_plugins.noise.symmetric import Symmetric
from nlcore import Data, Noise, NoiseModel, Samples, UsageError, option

_TILES = 4  # along each side


def scrambled(samples: Samples, count: int) -> Tensor:
    """Each feature, or each tile of a picture, comes from a sample of its own."""
    if samples.kind.name not in ("features", "images"):
        raise UsageError(f"open-set cannot make up {samples.kind.name}. Name other data as open-set.source.")
    made = samples.read(torch.randint(len(samples), (count,)))
    if made.ndim == 2:
        return made.gather(0, torch.randint(count, made.shape))
    height, width = (math.ceil(side / _TILES) for side in made.shape[1:3])
    for strip in made.split(height, 1):
        for tile in strip.split(width, 2):
            tile.copy_(tile[torch.randint(count, (count,))].flip(1))
    return made


def borrowed(source: str, like: Samples, count: int) -> Tensor:
    other = _load(source).train
    inputs = other.read(torch.randperm(max(count, len(other)))[:count] % len(other))
    if other.kind.name == like.kind.name == "images" and inputs.dtype == torch.uint8:
        channels, *sides = like.shape
        pictures = inputs.permute(0, 3, 1, 2)
        if pictures.shape[1] != channels:
            pictures = (
                pictures.sum(1, keepdim=True)
                .floor_divide(pictures.shape[1])
                .byte()
                .expand(-1, channels, -1, -1)
            )
        return interpolate(pictures, sides, mode="bilinear", antialias=True).permute(0, 2, 3, 1)
    if (other.kind.name, other.shape) != (like.kind.name, like.shape):
        raise UsageError(
            f"open-set.source has {other.kind.in_words(other.shape)}, and the data {like.kind.in_words(like.shape)}."
        )
    return inputs


def _load(source: str) -> Data:
    for registration in nl_data_sources():
        if registration.name == source.lower():
            return resolve_name(registration.target)().load()  # type: ignore[no-any-return]
        if registration.open_ended and (cls := resolve_name(registration.target)).accepts(source):
            return cls(**{cls.argument: Path(source)}).load()  # type: ignore[no-any-return]
    raise UsageError(f"open-set.source must be a data set's name or a path, and '{source}' is neither.")


@attrs.frozen(eq=False)
class _Patched:
    """A stream with some of its items replaced."""

    samples: Samples
    places: Tensor
    others: Tensor

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, row: int) -> object:
        if self.places[row] < 0:
            return self.samples.inputs[row]
        other = self.others[self.places[row]]
        return self.samples.kind.shown(other) if self.samples.kind.name == "text" else other


@attrs.define
class OpenSet(NoiseModel):
    """A share of the training inputs gives way to inputs of no class, which keep the labels that they find.

    They come from `source`, resized to fit. Without one they are made up: each feature, or each sixteenth of
    a picture, upside down, comes from another sample. Such a sample counts as wrong under any label, and T
    is that of the others.
    """

    paper = "Wang, Liu, Ma, Bailey, Zha, Song and Xia, CVPR 2018"
    argument = "rate"

    rate: float = option(0.2, "The share of inputs that are replaced.", ge(0), lt(1))
    source: str | None = option(None, "A shipped data set's name, such as svhn, or a path as for --data.")
    closed: float = option(0.0, "The rate of symmetric noise among the other samples.", ge(0), le(1))

    def corrupt(self, data: Data) -> Noise:
        train, closed = data.train, Symmetric(rate=self.closed).corrupt(data)
        rows = torch.randperm(len(train))[: round(self.rate * len(train))]
        if not len(rows):
            return closed
        others = borrowed(self.source, train, len(rows)) if self.source else scrambled(train, len(rows))
        places = torch.full((len(train),), -1).index_put_((rows,), torch.arange(len(rows)))
        stored = isinstance(train.inputs, Tensor)
        inputs = (
            train.inputs.index_put((rows,), others.to(train.inputs.dtype))
            if stored
            else _Patched(train, places, others)
        )
        rate = round(self.rate + (1 - self.rate) * self.closed, 6)
        return Noise(closed.labels, closed.truth, rate, inputs=inputs, foreign=places >= 0)
