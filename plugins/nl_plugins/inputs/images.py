"""Pictures. Every default follows from their content, never from a data set's name."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate, pad

from nl_plugins.inputs.distortions import cut_out, rand_augmented
from nlcore import InputKind, Panel, Samples, UsageError

_LARGEST_TINY_SIDE, _SMALLEST_PHOTOGRAPH = 64, 24


class Images(InputKind):
    """Stored as (N, H, W, C): uint8, or floats that reach the network unscaled. Batched as (B, C, H, W) in [0, 1]."""

    name = "images"
    settings = ("image_size", "shift", "flip")
    frozen_backbone = "backbone for photographs"

    def stored(self, values: Any) -> Tensor:
        images = self.as_tensor(values)
        if images.is_floating_point():
            return images.float().reshape(*images.shape[:3], -1)
        if images.ndim == 4 and images.shape[3] > 4 >= images.shape[1]:
            sizes = " x ".join(map(str, images.shape))
            raise UsageError(
                f"The images ({sizes}) have their channels first. Transpose them to N x H x W x C."
            )
        return images.reshape(*images.shape[:3], -1).contiguous()

    def batched(self, stored: Tensor) -> Tensor:
        # The result is channels-last with no copy.
        return (stored if stored.is_floating_point() else stored.float().div_(255)).permute(0, 3, 1, 2)

    def augmented(self, stored: Tensor, settings: Mapping[str, Any], generator: torch.Generator) -> Tensor:
        count, height, width, channels = stored.shape
        rows, shift = torch.arange(count, device=stored.device), settings["shift"]
        if settings["flip"]:
            mirrored = torch.randint(2, (count,), generator=generator, device=generator.device)
            stored = torch.cat([stored, stored.flip(2)]).index_select(0, rows + count * mirrored)
        if not shift:
            return stored
        padded = pad(stored.flatten(2), (shift * channels,) * 2 + (shift,) * 2)
        # Every possible crop, as a view; indexing then copies whole rows of pixels.
        crops = padded.unfold(1, height, 1).unfold(2, width * channels, channels)
        top, left = torch.randint(2 * shift + 1, (2, count), generator=generator, device=generator.device)
        return crops[rows, top, left].reshape(stored.shape)

    def perturbed(self, inputs: Tensor, strong: bool) -> Tensor:
        """Weak: a little more or less contrast. Strong: RandAugment and cut-out."""
        if strong:
            return cut_out(rand_augmented(inputs))
        factors = 0.9 + 0.2 * torch.rand(len(inputs), 1, 1, 1, device=inputs.device)
        return inputs.mean((1, 2, 3), keepdim=True).lerp(inputs, factors).clamp(*inputs.aminmax())

    def prepared(self, inputs: Tensor, shape: tuple[int, ...], mean: Tensor, std: Tensor) -> Tensor:
        if framing := getattr(shape, "framing", None):
            inputs = framing.applied(inputs, shape[1:])
        elif inputs.shape[2:] != shape[1:]:
            inputs = interpolate(inputs, shape[1:], mode="bilinear", antialias=True)
        # A grey channel is repeated. Full-size constants let the arithmetic run along whole rows.
        inputs, mean, std = (
            tensor.expand(-1, *shape).contiguous(memory_format=torch.channels_last)
            for tensor in (inputs, mean.unsqueeze(0), std.unsqueeze(0))
        )
        return super().prepared(inputs, shape, mean, std)

    def shown(self, stored: Tensor) -> Image.Image:
        if stored.is_floating_point():
            stored = (255 * (stored - stored.min()) / (stored.max() - stored.min()).clamp_min(1e-12)).byte()
        pixels = stored[..., :3] if stored.shape[2] >= 3 else stored[..., 0]
        return Image.fromarray(pixels.contiguous().numpy())

    def in_words(self, shape: tuple[int, ...]) -> str:
        return f"images of {shape[0]} channel(s)"

    def backbone(self, samples: Samples, on_cpu: bool) -> tuple[str, str]:
        if max(samples.shape[1:]) > _LARGEST_TINY_SIDE:
            return "backbone for images", "as the images are large"
        if on_cpu or len(samples.labels) < 10_000:
            reason = "as the images are tiny, and a larger network would need a GPU and many of them"
            return "backbone for tiny images", reason
        return "backbone for images", "as there are many tiny images and a GPU"

    def is_large(self, shape: tuple[int, ...]) -> bool:
        return max(shape[1:]) > _LARGEST_TINY_SIDE and shape[0] in (1, 3)

    def suits_freezing(self, samples: Samples) -> bool:
        """Large images, as they were taken. A `Dataset` that normalises or augments them has a network in mind."""
        return self.is_large(samples.shape) and _is_as_taken(samples)

    def quick_backbone(self, samples: Samples) -> str | None:
        is_tiny = max(samples.shape[1:]) <= _LARGEST_TINY_SIDE
        return "backbone of auto for tiny images" if is_tiny and not Panel.reads(samples.shape) else None

    def may_suit_freezing(self, samples: Samples) -> bool:
        channels, *sides = samples.shape
        return channels in (1, 3) and min(sides) >= _SMALLEST_PHOTOGRAPH and _is_as_taken(samples)

    def length(self, shape: tuple[int, ...], large_backbone: bool) -> float:
        size = math.prod(shape) / 800
        # A large network memorises tiny pictures within a few epochs, and more would only learn the wrong labels.
        return math.pow(size, 0.4) if size < 1 and large_backbone else min(2, max(1, math.pow(size, 0.2)))

    def recipe(self, samples: Samples, large_backbone: bool) -> Mapping[str, object]:
        if _is_augmented(samples):
            return {}
        side = min(samples.shape[1:])
        shift = max(side // 14, int(large_backbone and side >= 8))
        return {"data.shift": shift, "data.flip": _classes_survive_mirroring(samples)}


def _is_as_taken(samples: Samples) -> bool:
    return samples.read(torch.arange(1)).dtype == torch.uint8 and not _is_augmented(samples)


def _is_augmented(samples: Samples) -> bool:
    """Whether a stream, such as a `Dataset` with random transforms, gives another picture on each read."""
    rows = torch.arange(min(16, len(samples.labels)))
    return not samples.read(rows).equal(samples.read(rows))


def _classes_survive_mirroring(samples: Samples) -> bool:
    """Whether each class's mean image is its own mirror image, as photographs' are and digits' are not."""
    labels, count = samples.labels, min(10_000, max(200, 30_000_000 // math.prod(samples.shape)))
    rows = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))[:count]
    images = samples.read(rows).permute(0, 3, 1, 2)
    thumbnails = torch.cat([adaptive_avg_pool2d(some.float(), 8) for some in images.split(64)])
    thumbnails -= thumbnails.mean(0)
    # Products of two independent halves' sums measure the class means without their sampling noise.
    sums = torch.zeros(int(labels.max()) + 1, *thumbnails.shape[1:])
    first, second = (sums.index_add(0, labels[rows[half::2]], thumbnails[half::2]) for half in (0, 1))
    lopsided = ((first - first.flip(3)) * (second - second.flip(3))).sum() / 4
    return bool(lopsided < 0.03 * (first * second).sum())
