import math

import attrs
import torch
from attrs.validators import ge
from torch import Tensor, nn
from torch.nn.functional import conv2d, normalize

from nl_plugins.backbones.small_cnn import require_images
from nlcore import Backbone, InputSpec, option

_WHITENING_EPSILON = 5e-4  # keeps a direction without variance, as grey pictures have, from being blown up
_STATISTICS_RATE = 0.3  # Muon moves the weights far in a step, so BatchNorm's averages must follow quickly
_FEATURE_SCALE = 1 / 8  # so that the head can share the kernels' high learning rate


def cosine_basis(size: int) -> Tensor:
    """(size, size): the orthonormal rows of the discrete cosine transform."""
    places = torch.arange(size)
    return normalize(torch.cos(math.pi * places.unsqueeze(1) * (places + 0.5) / size))


class Whitening(nn.Module):
    """Decorrelates each 2 x 2 patch, and gives every component with both signs, so that an activation loses none.

    The cosine transform over colours, rows and columns is close to any pictures' principal components. BatchNorm then
    estimates their variances, so no pass over the data is needed.
    """

    kernels: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        bases = cosine_basis(channels), cosine_basis(2), cosine_basis(2)
        kernels = torch.einsum("ac,bh,dw->abdchw", *bases).reshape(-1, channels, 2, 2)
        self.register_buffer("kernels", torch.cat([kernels, -kernels]))
        self.norm = nn.BatchNorm2d(len(self.kernels), _WHITENING_EPSILON, affine=False)

    def forward(self, pictures: Tensor) -> Tensor:
        whitened: Tensor = self.norm(conv2d(pictures, self.kernels))
        return whitened


class ScaledMaximum(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.amax((2, 3)) * _FEATURE_SCALE


def _near_identity(inputs: int, outputs: int) -> nn.Conv2d:
    """A convolution that starts by passing its inputs on. Any further outputs are random."""
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    nn.init.dirac_(convolution.weight[:inputs])
    return convolution


@attrs.define
class FastCnn(Backbone):
    """A small network that trains quickly on pictures of up to 64 px, with Muon.

    A fixed 2 x 2 whitening convolution comes first. Each block then has a 3 x 3 convolution, a 2 x 2 max-pool and
    another convolution, with BatchNorm and GELU after the last two. The convolutions start as the identity. The
    features are each channel's maximum.
    """

    paper = "Jordan, 94% on CIFAR-10 in 3.29 Seconds on a Single GPU, 2024"

    widths: tuple[int, ...] = option(
        (32, 128, 192),
        "Each block's channels.",
        attrs.validators.deep_iterable(ge(1), attrs.validators.min_len(1)),
    )

    def recipe(self) -> dict[str, object]:
        return {"train.algorithm": "muon", "train.lr": 0.02, "train.momentum": 0.6, "train.weight_decay": 0.5}

    def input_spec(self, shape: tuple[int, ...]) -> InputSpec:
        require_images(shape, "fast-cnn")
        return InputSpec(shape)

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        whitening = Whitening(shape[0])
        layers: list[nn.Module] = [whitening, nn.GELU()]
        channels, side = len(whitening.kernels), min(shape[1:]) - 1
        for width in self.widths:
            pool = 2 if side >= 4 else 1  # BatchNorm needs more than one value of a single picture
            for layer in (
                nn.Sequential(_near_identity(channels, width), nn.MaxPool2d(pool)),
                _near_identity(width, width),
            ):
                layers += [layer, nn.BatchNorm2d(width, momentum=_STATISTICS_RATE), nn.GELU()]
            channels, side = width, side // pool
        return nn.Sequential(*layers, ScaledMaximum())
