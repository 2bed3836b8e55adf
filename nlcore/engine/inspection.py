"""A data set as the detectors and the search for copies see it."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from nlcore.api import (
    FEATURES,
    Data,
    Inspection,
    Panel,
    Samples,
    UsageError,
    discover,
    given_labels,
    row_chunks,
)
from nlcore.engine.hardware import Hardware
from nlcore.engine.neighbours import nearest
from nlcore.engine.stores import open_store

_NEIGHBOURS, _MOST_FOR_SCALING, _BATCH = 16, 2000, 256
_MOST_VALUES, _FEWEST_DIRECTIONS = 2**26, 64


def _splits(data: Data) -> list[Samples]:
    return [data.train, *([data.test] if data.test else [])]


def _flat(samples: Samples, rows: slice) -> Tensor:
    return samples.kind.batched(samples.read(torch.arange(rows.start, rows.stop, rows.step or 1))).flatten(1)


def inspected_width(count: int, width: int) -> int:
    return min(width, max(_FEWEST_DIRECTIONS, _MOST_VALUES // count))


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
        transform, width = self._transform(), math.prod(self._encoded.train.shape)
        table, done = None, 0
        for samples in _splits(self._encoded):
            for rows in row_chunks(len(samples), width):
                part = transform(_flat(samples, rows))
                table = part.new_empty(len(self.labels), part.shape[1]) if table is None else table
                table[done : done + len(part)] = part
                done += len(part)
        return table

    def _transform(self) -> Callable[[Tensor], Tensor]:
        """Scales the features, and keeps only their main directions if all would take too much memory."""
        count = len(self._data.train)
        rows = slice(0, count, 1 + count // _MOST_FOR_SCALING)
        some = _flat(self._encoded.train, rows)
        # Pixels, and a backbone's features, share one scale.
        scaling: Callable[[Tensor], Tensor] = nn.Identity()
        if self.kind.name == FEATURES:
            labels = one_hot(self.labels[rows].clamp_min(0)).float()
            scaling = discover().function("scaling for detectors")(some, labels)
        if (width := inspected_width(len(self.labels), some.shape[1])) == some.shape[1]:
            return scaling
        directions = torch.linalg.svd(scaling(some), full_matrices=False).Vh[:width].T
        return lambda inputs: scaling(inputs) @ directions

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
