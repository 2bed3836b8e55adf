"""What a run does where the user says nothing. Every default follows from the data, never from its name."""

import math

import torch

from nlcore.data import Data, Samples

DATA = "digits"
NOISE_WITHOUT_DATA = "instance:0.3"
STRATEGY = "standard"
ESTIMATOR = "dual-t"
UTILIZER = "rent"
UTILIZER_FOR_AN_ESTIMATOR = "forward"
UTILIZER_FOR_A_STRATEGY = "ce"
REVISION = "revise"


def backbone_for(data: Data) -> str:
    shape = data.train.shape
    return "mlp" if len(shape) == 1 else "small-cnn" if max(shape[1:]) <= 64 else "resnet18"


def settings_for(data: Data) -> dict[str, object]:
    count, shape = len(data.train), data.train.shape
    settings: dict[str, object] = {
        "train.batch_size": 128 if count >= 8000 else 64 if count >= 1000 else 32,
        "train.epochs": _epochs(count, shape),
        "train.weight_decay": 0.05,
        "validation.fraction": 0.0
        if count < 200 and data.validation_rows is None
        else round(min(0.1, 5000 / count), 4),
    }
    if len(shape) == 3:
        settings["data.shift"] = min(shape[1:]) // 14
        settings["data.flip"] = _classes_survive_mirroring(data.train, len(data.classes))
    return settings


def _epochs(count: int, shape: tuple[int, ...]) -> int:
    """Fewer passes over more samples, though more steps in all; up to twice as many for richer images."""
    richness = min(2, max(1, math.sqrt(math.prod(shape) / 800))) if len(shape) == 3 else 1
    return min(40, max(5, round(14 * richness * (50_000 / count) ** 0.25)))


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
