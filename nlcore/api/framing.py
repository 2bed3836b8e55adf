"""How a pretrained model's own pipeline brings a picture to its size."""

from typing import Literal

import attrs
from attrs.validators import gt, le
from torch import Tensor
from torch.nn.functional import interpolate


@attrs.frozen
class Framing:
    """The picture is resized to the model's size over `crop`, and its centre is cut out."""

    crop: float = attrs.field(default=1.0, validator=[gt(0), le(1)])
    stretch: bool = False
    """Both sides are resized alike. Otherwise the picture keeps its shape, and loses the ends of its longer side."""
    interpolation: Literal["bilinear", "bicubic"] = "bicubic"

    def before_crop(self, side: int) -> int:
        return int(side / self.crop + 1e-6)

    def applied(self, images: Tensor, size: tuple[int, ...]) -> Tensor:
        """(B, C, H, W) pictures, brought to the (height, width) of `size`."""
        wanted, own = [self.before_crop(side) for side in size], [*map(int, images.shape[2:])]
        if not self.stretch:
            scale = max(wanted[0] / own[0], wanted[1] / own[1])
            wanted = [int(scale * side + 1e-6) for side in own]
        if wanted != own:
            images = interpolate(images, wanted, mode=self.interpolation, antialias=True)
        top, left = ((whole - side + 1) // 2 for whole, side in zip(wanted, size, strict=True))
        return images[:, :, top : top + size[0], left : left + size[1]]
