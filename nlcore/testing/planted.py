"""Small data whose truth is known."""

from typing import Any

import attrs
import torch
from torch import Tensor, nn

from nlcore.api import (
    Backbone,
    Batch,
    Data,
    Estimator,
    InputKind,
    Noise,
    NoiseModel,
    Output,
    Samples,
    Transition,
    option,
)

# Far from its transpose and from the identity, and with a zero for logarithms to trip over.
PLANTED = torch.tensor([[0.80, 0.20, 0.00], [0.02, 0.74, 0.24], [0.24, 0.02, 0.74]])
CLASSES = len(PLANTED)
FEATURES = 8
FEW, MANY = 113, 3000
"""Of `FEW`, an odd number is left after validation, so two processes cannot share them evenly."""


def blobs(count: int) -> Data:
    """Well-separated Gaussian classes, with labels that follow `PLANTED` as closely as `count` allows."""
    generator = torch.Generator().manual_seed(0)
    clean, test = torch.arange(count) % CLASSES, torch.arange(300) % CLASSES
    quantiles = (torch.arange(count) + 0.5) / count
    noisy = (quantiles.unsqueeze(1) > PLANTED.cumsum(1)[clean, :-1]).sum(1)
    order = torch.randperm(count, generator=generator)
    centres = 5 * torch.linalg.qr(torch.randn(FEATURES, CLASSES, generator=generator)).Q.T

    def around(labels: Tensor) -> Tensor:
        inputs: Tensor = centres[labels] + torch.randn(len(labels), FEATURES, generator=generator)
        return inputs

    return Data(
        Samples(around(clean[order]), noisy[order], clean=clean[order]),
        ("a", "b", "c"),
        test=Samples(around(test), test),
        confusions={0: 1, 1: 2},
        superclasses=(0, 0, 1),
    )


def without_noise(data: Data) -> Data:
    return attrs.evolve(data, train=Samples(data.train.inputs, data.train.clean))


def as_images(data: Data, side: int) -> Data:
    """The same labels on random colour images."""
    shape, generator = (len(data.train), side, side, 3), torch.Generator().manual_seed(0)
    images = torch.randint(256, shape, generator=generator, dtype=torch.uint8)
    return attrs.evolve(data, train=attrs.evolve(data.train, inputs=images), test=None)


def with_scrambled_truth(data: Data) -> Data:
    assert data.test
    generator = torch.Generator().manual_seed(1)
    clean, test = (torch.randint(CLASSES, (len(s),), generator=generator) for s in (data.train, data.test))
    scrambled = attrs.evolve(data.train, clean=clean)
    return attrs.evolve(data, train=scrambled, test=attrs.evolve(data.test, labels=test))


def tensors_of(data: Data) -> dict[str, Any]:
    """Everything in `data` that a plugin could write to."""
    splits = {"train": data.train, "test": data.test}
    values = {
        f"{split}.{name}": getattr(samples, name, None)
        for split, samples in splits.items()
        for name in ("inputs", "labels", "clean")
    }
    return {name: value for name, value in values.items() if isinstance(value, Tensor)}


@attrs.define
class Planted(Estimator):
    """Hands over the planted T, so that a check of another part rests on no estimate."""

    frozen = True

    expanded: bool = option(False, "Give a copy of T for each sample.")
    misleading: bool = option(False, "Give a quite different T.")

    @property
    def per_sample(self) -> bool:
        return self.expanded

    def transition(self, batch: Batch, output: Output) -> Transition:
        matrix = (PLANTED.flip(0, 1) if self.misleading else PLANTED).to(batch.ids.device, copy=True)
        return Transition(matrix.repeat(len(batch), 1, 1) if self.expanded else matrix)


@attrs.define
class Hidden(Backbone):
    """A hidden layer, since no two processes split a network that has weights only in its head."""

    def recipe(self) -> dict[str, object]:
        return {"train.precision": "fp32", "train.weight_decay": 0.5}

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        images = InputKind.of(shape).name == "images"
        stripes = [nn.AdaptiveAvgPool2d((FEATURES, 1))] if images else []
        return nn.Sequential(
            *stripes, nn.Flatten(), nn.Linear(FEATURES * (3 if images else 1), 32), nn.ReLU()
        )


@attrs.define
class Pretrained(Hidden):
    """For a strategy that starts from a frozen backbone."""

    def load_weights(self, module: nn.Module) -> None:
        generator = torch.Generator().manual_seed(0)
        for parameter in module.parameters():
            nn.init.normal_(parameter, std=0.3, generator=generator)


def as_stripes(data: Data) -> Data:
    """Each feature as the brightness of two rows of a colour image, so that a mirror keeps the class."""

    def drawn(samples: Samples) -> Samples:
        levels = (128 + 14 * samples.inputs).clamp(0, 255).byte().repeat_interleave(2, 1)
        return attrs.evolve(samples, inputs=levels[:, :, None, None].expand(-1, -1, 8, 3))

    return attrs.evolve(data, train=drawn(data.train), test=drawn(data.test) if data.test else None)


@attrs.define
class TwoSides(NoiseModel):
    """Samples on one side of a gap keep their labels. On the other, 40% go to the next class."""

    def corrupt(self, data: Data) -> Noise:
        far = torch.arange(len(data.train)) % 2

        def rows_of_t(rows: Tensor, classes: Tensor) -> Tensor:
            return torch.eye(CLASSES)[classes].lerp(
                torch.eye(CLASSES)[(classes + 1) % CLASSES], 0.4 * far[rows, None]
            )

        return Noise.drawn(rows_of_t, data.train.labels)


BEST_CONSTANT_ERROR = 0.4
"""Under `TwoSides`: a class's two rows lie 0.8 apart, and half its samples have each."""


def two_sided(count: int) -> Data:
    """Clean blobs whose odd rows lie apart from the even ones, in a direction that says nothing of the class."""
    data = without_noise(blobs(count))
    inputs, labels = data.train.inputs, data.train.labels
    means = torch.stack([inputs[labels == label].mean(0) for label in range(CLASSES)])
    across, sides = torch.linalg.svd(means).Vh[-1], torch.arange(count) % 2 * 6 - 3
    return attrs.evolve(
        data, train=Samples(inputs + sides.unsqueeze(1) * across * across.sum().sign(), labels), test=None
    )
