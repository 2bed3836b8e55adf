"""A data set as the detectors and the search for copies see it."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from nlcore.api import FEATURES, Data, Inspection, Panel, Samples, UsageError, discover, given_labels
from nlcore.engine.hardware import Hardware
from nlcore.engine.neighbours import nearest
from nlcore.engine.stores import open_store

_NEIGHBOURS, _MOST_FOR_SCALING, _BATCH = 16, 2000, 256


def _splits(data: Data) -> list[Samples]:
    return [data.train, *([data.test] if data.test else [])]


class DataInspection(Inspection):
    def __init__(self, data: Data, encoded: Data | None = None, hardware: Hardware | None = None) -> None:
        """`encoded` has the same samples as a frozen backbone's features. The hardware's workers read a stream."""
        self._data, self._encoded, self._hardware = data, encoded or data, hardware
        self.kind = data.train.kind
        self.labels = torch.cat([given_labels(data), *([data.test.labels] if data.test else [])])
        self.tested = torch.arange(len(self.labels)) >= len(data.train)

    @cached_property
    def features(self) -> Tensor | None:
        if not Panel.reads(self._encoded.train.shape):
            return None
        parts = (each.kind.batched(each.read(torch.arange(len(each)))) for each in _splits(self._encoded))
        inputs = torch.cat([*parts]).flatten(1)
        if self.kind.name != FEATURES:  # pixels, and a backbone's features, share one scale
            return inputs
        count = len(self._data.train)
        some = slice(0, count, 1 + count // _MOST_FOR_SCALING)
        fit_scaling = discover().function("scaling for detectors")
        scaled: Tensor = fit_scaling(inputs[some], one_hot(self.labels[some].clamp_min(0)).float())(inputs)
        return scaled

    @cached_property
    def _nearest(self) -> tuple[Tensor, Tensor]:
        if self.features is None:
            raise UsageError("These samples have no features. Look at `inspection.features` first.")
        return nearest(self.features, _NEIGHBOURS)

    def neighbours(self, points: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self._nearest if points is None else nearest(points, _NEIGHBOURS)

    def stored(self) -> Iterator[Tensor]:
        for samples in _splits(self._data):
            batches = torch.arange(len(samples)).split(_BATCH)
            if self._hardware and not isinstance(samples.inputs, Tensor):
                yield from (stored.cpu() for stored in open_store(samples, self._hardware)(batches))
            else:
                yield from map(samples.read, batches)
