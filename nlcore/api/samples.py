"""The inputs and labels of one split, in memory or streamed."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol

import attrs
import numpy as np
import torch
from attrs.converters import optional
from torch import Tensor

from nlcore.api.errors import UsageError
from nlcore.api.input_kind import FEATURES, IMAGES, TEXT, InputKind, Shape, as_tensor, shaped
from nlcore.api.labels import class_name, is_blank
from nlcore.api.sparse_scores import row_chunks

_MOST_TEXTS_STORED = 100_000  # more are streamed, as each is filled up to one length


class Stream(Protocol):
    """Inputs too large for memory, read one at a time. It must pickle, to reach worker processes."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


def _kind_of_array(inputs: Tensor, streamed: bool) -> InputKind:
    """For inputs that declare no kind."""
    sizes = " x ".join(map(str, inputs.shape))
    if 0 in inputs.shape:
        raise UsageError(f"The inputs are empty ({sizes}).")
    if inputs.ndim not in (2, 3, 4):
        raise UsageError(
            f"Inputs must be features (N x D) or images (N x H x W, N x H x W x C), not {sizes}."
        )
    if inputs.ndim > 2 and inputs.dtype != torch.uint8 and not (streamed and inputs.is_floating_point()):
        raise UsageError(
            f"Images must be uint8 from 0 to 255, not {str(inputs.dtype).removeprefix('torch.')}. "
            "Scale and convert them, or flatten them to N x D features."
        )
    return InputKind.named(FEATURES if inputs.ndim == 2 else IMAGES)


def as_labels(values: Any) -> Tensor:
    labels = as_tensor(values, "labels")
    if labels.ndim != 1 or (labels.is_floating_point() and len(labels)):
        raise UsageError("Labels must be one integer a sample: its class's position in `classes`.")
    return labels.long()


def _as_groups(values: Any) -> Tensor:
    if isinstance(values, Tensor) and values.ndim == 1 and not values.is_floating_point():
        return values.cpu().long()
    names = np.asarray(values, object)
    if names.ndim != 1:
        raise UsageError("The groups must be one name or number for each sample.")
    numbers: dict[object, int] = {}
    keys = (row if is_blank(name) else class_name(str(name)) for row, name in enumerate(names))
    return torch.tensor([numbers.setdefault(key, len(numbers)) for key in keys])


def _as_times(values: Any) -> Tensor:
    times = as_tensor(values, "times").double()
    if times.ndim != 1 or not times.isfinite().all():
        raise UsageError("The times must be one finite number for each sample.")
    return times


def _as_weights(values: Any) -> Tensor:
    weights = as_tensor(values, "weights").float()
    if weights.ndim != 1 or not (weights.isfinite() & (weights >= 0)).all() or not weights.any():
        raise UsageError(
            "The weights must be one finite number from 0 up for each sample, and not all be zero."
        )
    return weights


@attrs.frozen(eq=False)
class Samples:
    """One split. Arrays and tensors are accepted; any other sequence of inputs is streamed."""

    inputs: Any
    """uint8 images (N, H, W) or (N, H, W, C), features (N, D), texts, or whatever `kind=` stores; with that, a
    tensor is taken as stored already.

    A stream's items have one shape, and its images may be float, which stay unscaled."""
    labels: Tensor = attrs.field(converter=as_labels)
    """Positions in `Data.classes`."""
    clean: Tensor | None = attrs.field(default=None, kw_only=True, converter=optional(as_labels))
    """The right labels, where `labels` is noisy and they are known. They only ever score a run."""
    ids: Sequence[str] | None = attrs.field(default=None, kw_only=True)
    """Stable names; without them, a sample goes by its row number."""
    _kind: InputKind | None = attrs.field(default=None, kw_only=True)
    captions: Stream | None = attrs.field(default=None, kw_only=True)
    """A text for each sample that a page shows, such as its row's values. Only those shown are asked for."""
    checksums: Sequence[str] | None = attrs.field(default=None, kw_only=True)
    """A `checksum` of each sample as its file holds it, without its label and its id.

    The decisions that nl writes then prove which sample they are about."""
    groups: Tensor | None = attrs.field(default=None, kw_only=True, converter=optional(_as_groups))
    """A name or a number for each sample. Those that share one, as a patient's rows do, stay in one fold and on one
    side of the validation split. A blank is a group of its own."""
    times: Tensor | None = attrs.field(default=None, kw_only=True, converter=optional(_as_times))
    """A number for each sample, which grows with time. The latest samples are then the ones held out."""
    weights: Tensor | None = attrs.field(default=None, kw_only=True, converter=optional(_as_weights))
    """How much each sample counts in a network's training. An audit passes over them."""

    def __attrs_post_init__(self) -> None:
        inputs, kind = self.inputs, self._kind
        listed = isinstance(inputs, np.ndarray | list | tuple)
        may_be_text = kind is None or kind.name == TEXT
        if listed and may_be_text and any(isinstance(each, str) for each in inputs[:100]):
            kind, few = InputKind.named(TEXT), len(inputs) <= _MOST_TEXTS_STORED
            object.__setattr__(self, "_kind", kind)
            object.__setattr__(
                self, "inputs", kind.stored(inputs) if few else _Selected(inputs, range(len(inputs)))
            )
        elif listed or (isinstance(inputs, Tensor) and not kind):
            if not kind:
                kind = _kind_of_array(inputs := as_tensor(inputs, "inputs"), streamed=False)
            object.__setattr__(self, "inputs", kind.stored(inputs))
        columns = {
            "labels": self.labels,
            "clean labels": self.clean,
            "ids": self.ids,
            "checksums": self.checksums,
            "groups": self.groups,
            "times": self.times,
            "weights": self.weights,
        }
        for name, column in columns.items():
            if column is not None and len(column) != len(self.inputs):
                raise UsageError(
                    f"There are {len(self.inputs)} inputs but {len(column)} {name}. Give one for each input."
                )
        if not len(self):
            raise UsageError("There are no samples.")

    def __len__(self) -> int:
        return len(self.labels)

    @staticmethod
    def checksum(content: bytes) -> str:
        return hashlib.sha256(content).hexdigest()[:16]

    def with_checksums(self) -> "Samples":
        """With those of its inputs, if these are in memory and tell the samples apart."""
        if self.checksums or not isinstance(self.inputs, Tensor):
            return self
        checksums = [self.checksum(row.tobytes()) for part in self.in_chunks() for row in part.cpu().numpy()]
        return attrs.evolve(self, checksums=checksums, kind=self.kind) if len(set(checksums)) > 1 else self

    @cached_property
    def kind(self) -> InputKind:
        return self._kind or _kind_of_array(as_tensor([self.inputs[0]], "inputs"), streamed=True)

    def read(self, rows: Tensor) -> Tensor:
        """The stored inputs of these rows: uint8 (n, H, W, C) for images, and float32 (n, D) for features."""
        if isinstance(self.inputs, Tensor):
            return self.widened(self.inputs.index_select(0, rows.cpu()))
        return self.widened(self.kind.stored([self.inputs[row] for row in rows.tolist()]))

    def widened(self, stored: Tensor) -> Tensor:
        """Rows of `inputs` as `read` gives them. Large tables of features may be kept in half precision."""
        return stored.float() if stored.dtype == torch.float16 and self.kind.name == FEATURES else stored

    def in_chunks(self) -> Iterator[Tensor]:
        """`read` of all rows in order, about a million values at a time."""
        rows = torch.arange(len(self))
        return (
            self.read(rows[chunk]) for chunk in row_chunks(len(self), max(1, self.read(rows[:1]).numel()))
        )

    @property
    def shape(self) -> Shape:
        """One input as a network sees it, such as (C, H, W) or (D,)."""
        return shaped(self.kind, self.kind.batched(self.read(torch.tensor([0]))).shape[1:])


def ids_of(samples: Samples) -> Sequence[str]:
    return samples.ids or [str(row) for row in range(len(samples))]


@attrs.frozen(eq=False)
class _Selected:
    stream: Stream
    rows: Sequence[int]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Any:
        return self.stream[self.rows[index]]


def select(samples: Samples, rows: Tensor) -> Samples:
    """These rows, which keep their ids."""
    inputs, ids, listed = samples.inputs, ids_of(samples), rows.tolist()
    return Samples(
        inputs[rows] if isinstance(inputs, Tensor) else _Selected(inputs, listed),
        samples.labels[rows],
        clean=None if samples.clean is None else samples.clean[rows],
        ids=[ids[row] for row in listed],
        kind=samples._kind,
        groups=None if samples.groups is None else samples.groups[rows],
        times=None if samples.times is None else samples.times[rows],
        weights=None if samples.weights is None else samples.weights[rows],
        captions=None if samples.captions is None else _Selected(samples.captions, listed),
        checksums=None if samples.checksums is None else [samples.checksums[row] for row in listed],
    )
