"""What a run does where the user says nothing. Every default follows from the data, never from its name."""

import math

import torch

from nlcore.data import Data, Samples
from nlcore.methods import Strategy

DATA = "digits"
NOISE_WITHOUT_DATA = "instance:0.3"
STRATEGY = "auto"
STRATEGY_FOR_A_PAIR = "standard"
ESTIMATOR = "dual-t"
UTILIZER = "rent"
UTILIZER_FOR_AN_ESTIMATOR = "forward"
UTILIZER_FOR_A_STRATEGY = "ce"
REVISION = "revise"
FROZEN_BACKBONE = "hf:facebook/dinov2-small"
HEAD = "mlp"


def holds_photographs(data: Data) -> bool:
    """Large images, as they were taken. A `Dataset` that normalises or augments them has a network in mind."""
    samples = data.train
    return (
        _is_large(samples.shape)
        and samples.shape[0] in (1, 3)
        and samples.read(torch.arange(1)).dtype == torch.uint8
        and not _is_augmented(samples)
    )


def backbone_for(data: Data, frozen: bool, on_cpu: bool) -> tuple[str, str]:
    """Its name, and the reason."""
    shape = data.train.shape
    if frozen:
        return (
            FROZEN_BACKBONE,
            "frozen, as a pretrained model knows more about photographs than their labels teach",
        )
    if len(shape) == 1:
        return HEAD, "as the inputs are features"
    if _is_large(shape):
        return "resnet18", "as the images are large"
    if on_cpu or len(data.train) < 10_000:
        return "small-cnn", "as the images are tiny, and a larger network would need a GPU and many of them"
    return "resnet18", "as there are many tiny images and a GPU"


def _is_large(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and max(shape[1:]) > 64


def settings_for(data: Data, frozen: bool, large_backbone: bool, strategy: Strategy) -> dict[str, object]:
    count, shape = len(data.train), () if frozen else data.train.shape
    settings: dict[str, object] = {
        "train.batch_size": 128 if count >= 8000 else 64 if count >= 1000 else 32,
        "train.epochs": round(strategy.length(count, shape) * _epochs(count, shape, large_backbone)),
        "train.weight_decay": 0.05,
        "validation.fraction": 0.0
        if count < 200 and data.validation_rows is None
        else round(min(0.1, 5000 / count), 4),
    }
    if len(shape) == 3 and not _is_augmented(data.train):
        settings["data.shift"] = max(min(shape[1:]) // 14, int(large_backbone and min(shape[1:]) >= 8))
        settings["data.flip"] = _classes_survive_mirroring(data.train, len(data.classes))
    return settings


def audit_settings_for(data: Data) -> dict[str, object]:
    """For a head on features. Five folds must be quick, and a short run has no time to memorise wrong labels."""
    count = len(data.train)
    batch_size = 256 if count >= 32_000 else 128 if count >= 8000 else 64 if count >= 2000 else 32
    width = data.train.shape[0] if len(data.train.shape) == 1 else 512  # a pretrained backbone's, roughly
    steps = min(300, 100 + 5 * len(data.classes)) * min(4, max(1, 384 / width))
    return {
        "train.batch_size": batch_size,
        "train.epochs": 2 * max(2, round(steps / math.ceil(0.8 * count / batch_size))),
        f"{STRATEGY}.start": 0.5,
        "train.lr": min(2e-2, max(1e-3, 3e-2 / math.sqrt(width))),
        f"{HEAD}.width": 128 if len(data.classes) <= 32 else 256,
    }


def _epochs(count: int, shape: tuple[int, ...], large_backbone: bool) -> int:
    """Fewer passes over more samples, though more steps in all; up to twice as many for richer images."""
    size = math.prod(shape) / 800 if len(shape) == 3 else 1
    # A large network memorises tiny pictures within a few epochs, and more would only learn the wrong labels.
    richness = size**0.4 if size < 1 and large_backbone else min(2, max(1, size**0.2))
    return min(40, max(5, round(14 * richness * (50_000 / count) ** 0.25)))


def _is_augmented(samples: Samples) -> bool:
    """Whether a stream, such as a `Dataset` with random transforms, gives another picture on each read."""
    rows = torch.arange(min(16, len(samples)))
    return not samples.read(rows).equal(samples.read(rows))


def _classes_survive_mirroring(samples: Samples, num_classes: int) -> bool:
    """Whether each class's mean image is its own mirror image, as photographs' are and digits' are not."""
    count = min(len(samples), 10_000, max(200, 30_000_000 // math.prod(samples.shape)))
    rows = torch.randperm(len(samples), generator=torch.Generator().manual_seed(0))[:count]
    images = samples.read(rows).permute(0, 3, 1, 2)
    thumbnails = torch.cat([torch.nn.functional.adaptive_avg_pool2d(x.float(), 8) for x in images.split(64)])
    thumbnails -= thumbnails.mean(0)
    # Products of two independent halves' sums measure the class means without their sampling noise.
    first, second = (
        torch.zeros(num_classes, *thumbnails.shape[1:]).index_add_(
            0, samples.labels[rows[half::2]], thumbnails[half::2]
        )
        for half in (0, 1)
    )
    lopsided = ((first - first.flip(3)) * (second - second.flip(3))).sum() / 4
    return bool(lopsided < 0.03 * (first * second).sum())
