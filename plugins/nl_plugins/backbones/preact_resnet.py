import attrs
from torch import Tensor, nn

from nl_plugins.backbones.small_cnn import require_images
from nlcore import Backbone, InputSpec

_WIDTHS = (64, 64, 128, 128, 256, 256, 512, 512)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.opening = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU())
        self.residual = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
        )
        self.projection = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if stride > 1 else None

    def forward(self, images: Tensor) -> Tensor:
        opened = self.opening(images)
        result: Tensor = self.residual(opened) + (self.projection(opened) if self.projection else images)
        return result


@attrs.define
class PreActResNet18(Backbone):
    """ResNet-18 with BatchNorm and ReLU ahead of each convolution, and a 3 x 3 stem for images of about 32 px.

    It ends in BatchNorm and ReLU, as the paper's does. DivideMix's code has those after the stem instead, and
    starts every shortcut after its block's first ReLU.
    """

    paper = "He, Zhang, Ren and Sun, ECCV 2016"

    def input_spec(self, shape: tuple[int, ...]) -> InputSpec:
        require_images(shape, "preact-resnet18")
        return InputSpec(shape)

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(shape[0], _WIDTHS[0], 3, 1, 1, bias=False),
            *map(_Block, (_WIDTHS[0], *_WIDTHS), _WIDTHS),
            nn.BatchNorm2d(_WIDTHS[-1]),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
        )
