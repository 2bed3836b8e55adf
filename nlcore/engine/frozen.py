"""`--freeze`: the backbone turns each input into features once, and only a head trains on them."""

import time
from functools import partial

import attrs
import torch
from torch import Tensor, nn

from nlcore.api import (
    FEATURES,
    Data,
    Encoder,
    FittedNetwork,
    InputKind,
    Model,
    Network,
    Output,
    Samples,
    Shape,
    Supplement,
    UsageError,
    evaluating,
)
from nlcore.engine.hardware import Hardware
from nlcore.engine.observer import Observer
from nlcore.engine.stores import open_store
from nlcore.store import FeatureCache, digests

_BATCH = 32
_BATCH_OF_SEQUENCES = 1024  # which a backbone can sort by length


class FrozenNetwork(Network):
    """A predictor's model behind the frozen backbone whose features it reads, in a network's place."""

    def __init__(self, fitted: FittedNetwork, frozen: Encoder, supplement: Supplement | None) -> None:
        nn.Module.__init__(self)
        self.fitted, self._whole = fitted, Model([fitted], frozen, supplement)

    def forward(self, inputs: Tensor) -> Output:
        return self.fitted(self._whole.encoded(inputs))


@attrs.define(eq=False)
class FeatureExtractor:
    encoder: Encoder
    _hardware: Hardware
    _observer: Observer
    supplement: Supplement | None = None
    _cache: FeatureCache | None = attrs.field(init=False, default=None)

    def of_data(self, data: Data) -> Data:
        train = self.of(data.train)
        # So that the test accuracy is that of the model as it is served.
        with self._hardware.full_precision():
            test = self.of(data.test, "test features") if data.test else None
        return attrs.evolve(data, train=train, test=test, columns=None)

    def of(self, samples: Samples, stage: str = "features") -> Samples:
        hardware = self._hardware
        if hardware.is_main:
            shape = self.encoder.shape
            framing = [shape.framing] if isinstance(shape, Shape) and shape.framing else []
            self._cache = FeatureCache(self.encoder, (shape, hardware.dtype, *framing), self._observer.warned)
        size = _BATCH if samples.kind.dtype.is_floating_point else _BATCH_OF_SEQUENCES
        batches = torch.arange(len(samples)).split(size * hardware.processes)
        features = torch.empty(
            len(samples), self.encoder.width + (self.supplement.width if self.supplement else 0)
        )
        self._observer.pass_started(stage, len(samples))
        try:
            for rows, stored in zip(batches, open_store(samples, hardware)(batches), strict=True):
                features[rows] = self._supplemented(stored, self._of_batch(stored))
                self._observer.advanced(int(rows[-1]) + 1)
        finally:
            if self._cache:
                self._cache.save()
        return attrs.evolve(samples, inputs=features, kind=InputKind.named(FEATURES))

    def _of_batch(self, stored: Tensor) -> Tensor:
        keys = digests(stored)
        found = self._hardware.on_main(partial(self._look_up, keys))
        if missing := {key: row for row, key in enumerate(keys) if key not in found}:
            computed = self._compute(stored[list(missing.values())])
            found |= zip(missing, computed, strict=True)
            if self._cache:
                self._cache.add(list(missing), computed)
        return torch.stack([found[key] for key in keys])

    def _supplemented(self, stored: Tensor, features: Tensor) -> Tensor:
        """After the cache, which so serves any data set."""
        if self.supplement is None:
            return features
        inputs = InputKind.of(self.encoder.shape).batched(stored.cpu())
        return self.supplement.joined(self.encoder.backbone, inputs, features)

    def _look_up(self, keys: list[bytes]) -> dict[bytes, Tensor]:
        assert self._cache
        return {key: row.clone() for key in keys if (row := self._cache.get(key)) is not None}

    def _compute(self, stored: Tensor) -> Tensor:
        with evaluating(self.encoder):
            features = self.encoder.features(InputKind.of(self.encoder.shape).batched(stored)).cpu()
        if not features.isfinite().all():
            raise UsageError("The frozen backbone gives features that are not finite. Use --precision fp32.")
        return features

    def sketch(self, data: Data) -> tuple[Data, float]:
        """For a dry run: a few images' features stand for all. Also the seconds that all would take, uncached."""
        stored = data.train.read(torch.arange(min(8, len(data.train)))).to(self._hardware.device)
        self._compute(stored)
        started = time.perf_counter()
        some = self._supplemented(stored, self._compute(stored))
        seconds = (time.perf_counter() - started) / len(some) * (len(data.train) + len(data.test or ()))
        kind = InputKind.named(FEATURES)
        train, test = (
            samples and attrs.evolve(samples, inputs=some[torch.arange(len(samples)) % len(some)], kind=kind)
            for samples in (data.train, data.test)
        )
        return attrs.evolve(data, train=train, test=test), seconds  # type: ignore[arg-type]
