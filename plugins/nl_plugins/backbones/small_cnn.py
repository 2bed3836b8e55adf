import attrs
from torch import nn

from nlcore import Backbone, InputKind, InputSpec, UsageError


def require_images(shape: tuple[int, ...], name: str) -> None:
    if (kind := InputKind.of(shape).name) != "images":
        remedy = "Leave out --backbone" if kind == "text" else "Use mlp or linear"
        raise UsageError(f"The backbone {name} takes images, but these inputs are {kind}. {remedy}.")


@attrs.define
class SmallCnn(Backbone):
    """Three blocks of two 3 x 3 convolutions (16, 32 and 64 channels, each with BatchNorm and ReLU).

    A 2 x 2 max-pool follows the first two blocks, and a global average the last.
    """

    def recipe(self) -> dict[str, object]:
        return {"train.lr": 1e-2}

    def input_spec(self, shape: tuple[int, ...]) -> InputSpec:
        require_images(shape, "small-cnn")
        return InputSpec(shape)

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        layers: list[nn.Module] = []
        channels = shape[0]
        for width in (16, 32, 64):
            for _ in range(2):
                convolution = nn.Conv2d(channels, width, 3, padding=1, bias=False)
                layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
                channels = width
            layers.append(nn.MaxPool2d(2) if width < 64 else nn.AdaptiveAvgPool2d(1))
        return nn.Sequential(*layers, nn.Flatten())
