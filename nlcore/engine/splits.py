"""Corrupts the labels, holds out validation data, and keeps the truth apart from what training sees."""

import zlib

import attrs
import torch
from torch import Tensor

from nlcore.api import Data, NoiseModel, RowsOfT, Samples, Transition, UsageError
from nlcore.engine.hardware import seed_of


@attrs.frozen(eq=False)
class Truth:
    """For scoring, and for declared oracles."""

    clean: Tensor
    transition: Tensor | RowsOfT
    num_classes: int
    rate: float
    nominal_rate: float | None

    def clean_rows(self, rows: Tensor) -> Tensor:
        """(n, K): the row of T, or of T(x), that each of these samples' labels was drawn from."""
        if isinstance(self.transition, Tensor):
            return self.transition[self.clean[rows]]
        return self.transition(rows, self.clean[rows])

    def of(self, rows: Tensor) -> Tensor:
        if isinstance(self.transition, Tensor):
            return self.transition
        return torch.stack(
            [self.transition(rows, torch.full_like(rows, k)) for k in range(self.num_classes)], 1
        )


@attrs.frozen(eq=False)
class Splits:
    """They depend on the data, the noise and the seed alone, so all methods of a seed share them."""

    data: Data
    labels: Tensor
    train_rows: Tensor
    validation_rows: Tensor
    truth: Truth | None

    def fingerprint(self) -> int:
        """Changes if anything that training reads does. Of a stream, 64 inputs stand for all."""
        checksum = zlib.crc32(repr((self.data.classes, self.data.train.ids)).encode())
        for tensor in (self.labels, self.validation_rows, _some_inputs(self.data.train)):
            checksum = zlib.crc32(tensor.contiguous().numpy().data, checksum) if len(tensor) else checksum
        return checksum


def _some_inputs(samples: Samples) -> Tensor:
    if isinstance(samples.inputs, Tensor):
        return samples.inputs
    with torch.random.fork_rng(devices=[]):  # a stream may augment at random
        torch.default_generator.manual_seed(0)
        return samples.read(spread(len(samples), 64))


def spread(count: int, most: int) -> Tensor:
    """At most `most` positions, evenly spaced over `count`."""
    size = min(count, most)
    return torch.arange(size) * count // size


def split(data: Data, noise_model: NoiseModel | None, fraction: float, seed: int) -> Splits:
    labels, clean = data.train.labels, data.train.clean
    transition: Tensor | RowsOfT | None = None
    nominal_rate = None
    if noise_model:
        if clean is not None and not clean.equal(labels):
            raise UsageError(
                "This data has noisy labels beside its clean ones, and --noise would add noise to the noisy "
                "ones. Leave out --noise, or give only the clean labels."
            )
        torch.default_generator.manual_seed(seed_of(seed, "noise"))
        noise = noise_model.corrupt(data)
        labels, clean, transition, nominal_rate = noise.labels, labels, noise.truth, noise.rate
    truth = None
    if clean is not None:
        if transition is None:
            transition = Transition.counted(clean, labels, len(data.classes)).matrix
        rate = float((clean != labels).double().mean())
        truth = Truth(clean, transition, len(data.classes), rate, nominal_rate)
    held_out = torch.zeros(len(labels), dtype=torch.bool)
    if data.validation_rows is not None:
        held_out[data.validation_rows] = True
        validation_rows = data.validation_rows if fraction else data.validation_rows[:0]
    else:
        validation_rows = _hold_out(labels, fraction, torch.Generator().manual_seed(seed_of(seed, "split")))
        held_out[validation_rows] = True
    return Splits(data, labels, (~held_out).nonzero().squeeze(1), validation_rows, truth)


def _hold_out(labels: Tensor, fraction: float, generator: torch.Generator) -> Tensor:
    """That share of each label's samples, rounded, and never a label's last one."""
    shuffled = torch.randperm(len(labels), generator=generator)
    counts = labels.bincount().tolist()
    groups = shuffled[labels[shuffled].argsort(stable=True)].split(counts)
    held = [group[: min(round(fraction * len(group)), len(group) - 1)] for group in groups]
    return torch.cat(held).sort().values
