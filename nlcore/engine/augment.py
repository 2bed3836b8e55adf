"""Turns a batch of stored inputs into what a network takes, with tensor operations only."""

import attrs
import torch
from torch import Tensor


def plain(stored: Tensor) -> Tensor:
    """uint8 (B, H, W, C) to float (B, C, H, W) in [0, 1], which is then channels-last with no copy."""
    if stored.ndim == 2:
        return stored
    return (stored if stored.is_floating_point() else stored.float().div_(255)).permute(0, 3, 1, 2)


@attrs.frozen
class Augmentation:
    shift: int
    flip: bool
    generator: torch.Generator
    """Its own, so that all methods of one seed see the same pictures whatever they draw."""

    def __call__(self, stored: Tensor) -> Tensor:
        if self.flip:
            stored = self._flipped(stored)
        if self.shift:
            stored = self._shifted(stored)
        return plain(stored)

    def _draw(self, high: int, *size: int) -> Tensor:
        return torch.randint(high, size, generator=self.generator, device=self.generator.device)

    def _flipped(self, images: Tensor) -> Tensor:
        count = len(images)
        both = torch.cat([images, images.flip(2)])
        return both.index_select(0, torch.arange(count, device=images.device) + count * self._draw(2, count))

    def _shifted(self, images: Tensor) -> Tensor:
        count, height, width, channels = images.shape
        padded = torch.nn.functional.pad(images.flatten(2), (self.shift * channels,) * 2 + (self.shift,) * 2)
        # Every possible crop, as a view; indexing then copies whole rows of pixels.
        crops = padded.unfold(1, height, 1).unfold(2, width * channels, channels)
        top, left = self._draw(2 * self.shift + 1, 2, count)
        return crops[torch.arange(count, device=images.device), top, left].reshape(images.shape)
