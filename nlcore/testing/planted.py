"""Small data whose truth is known."""

import math
from typing import Any

import attrs
import torch
from torch import Tensor, nn

from nlcore.api import Backbone, Batch, Data, Estimator, Output, Samples, Transition, option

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
        return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), 32), nn.ReLU())
