"""A caller's own arrays, `Dataset` or `nn.Module`, as plugins."""

import copy
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from nlcore.data import Data, Samples
from nlcore.errors import UsageError, suggestion
from nlcore.network import InputSpec, KeepsLayout
from nlcore.sources import Backbone, DataSource

_MEMORY_LIMIT = 2 * 2**30


@attrs.define
class Arrays(DataSource):
    """A `Data` that came straight from Python."""

    data: Data = attrs.field(init=False, default=None)

    def load(self) -> Data:
        return self.data


@attrs.define
class Module(Backbone):
    """The caller's own module. Each network starts as a copy of it, and it gets its inputs unnormalised."""

    module: nn.Module = attrs.field(init=False, default=None)

    def input_spec(self, shape: tuple[int, ...]) -> InputSpec:
        return InputSpec(shape, mean=[0.0] * shape[0], std=[1.0] * shape[0])

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        return KeepsLayout(copy.deepcopy(self.module).cpu())


def encode_labels(labels: Any) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The sorted classes, numerically if all are integers, and each label's position among them."""
    array = np.asarray(labels.cpu() if isinstance(labels, Tensor) else labels)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim != 1:
        raise UsageError("Give one label a sample. nl takes no multi-label or one-hot targets.")
    for row, label in enumerate(array.tolist() if array.dtype.kind in "fOU" else ()):
        if label is None or str(label).strip() in ("", "<NA>") or label != label:
            raise UsageError(f"The label of row {row} is missing. Fill it in, or remove the sample.")
        if isinstance(label, float) and not label.is_integer():
            raise UsageError(f"The label of row {row} is {label:g}, which looks like a regression target.")
    array = array.astype({"f": np.int64, "O": str}.get(array.dtype.kind, array.dtype))
    classes, positions = np.unique(array, return_inverse=True)
    if array.dtype.kind == "U" and all(name.removeprefix("-").isdecimal() for name in classes):
        order = np.array(sorted(range(len(classes)), key=lambda index: int(classes[index])), np.int64)
        classes, positions = classes[order], order.argsort()[positions]
    return classes, positions


def _stored(value: Any) -> Tensor:
    """An item's input with its channels last. Arrays and pictures have them so; torch has them first."""
    if isinstance(value, Image.Image):
        value = value if value.mode == "L" else value.convert("RGB")
    tensor = value.detach().cpu() if isinstance(value, Tensor) else torch.as_tensor(np.array(value))
    if tensor.ndim == 3 and (isinstance(value, Tensor) or tensor.shape[2] > 4):
        tensor = tensor.permute(1, 2, 0)
    return tensor if tensor.dtype == torch.uint8 else tensor.float()


@attrs.frozen(eq=False)
class _Inputs:
    items: Any

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Tensor:
        return _stored(self.items[index][0])


def _read(dataset: Any) -> tuple[Any, list[Any]]:
    """One pass, for the labels. The inputs are kept too, unless they are too many or drawn anew each time."""
    if not (hasattr(dataset, "__len__") and len(dataset)):
        raise UsageError("The Dataset must have a length above 0, and give (input, label) by index.")
    inputs: list[Tensor] = []
    labels, shape, keep = [], None, True
    with torch.random.fork_rng(devices=[]):
        for index in range(len(dataset)):
            if not isinstance(item := dataset[index], tuple | list) or len(item) < 2:
                raise UsageError(f"Item {index} of the Dataset is no (input, label) pair. Make each one.")
            value = _stored(item[0])
            if value.shape != (shape := shape or value.shape):
                raise UsageError(
                    f"Item {index} of the Dataset has the shape {tuple(value.shape)}, and the first "
                    f"{tuple(shape)}. Resize all to one."
                )
            repeats = index >= 32 or value.equal(_stored(dataset[index][0]))
            keep = keep and repeats and value.nbytes * len(dataset) <= _MEMORY_LIMIT
            inputs += [value] * keep
            labels.append(item[1].tolist() if hasattr(item[1], "tolist") else item[1])
    if not keep:
        return _Inputs(dataset), labels
    stacked = torch.stack(inputs)
    return (FloatImages(stacked) if stacked.ndim > 2 and stacked.is_floating_point() else stacked), labels


@attrs.frozen(eq=False)
class FloatImages:
    """Only a stream may hold float images, which reach the network unscaled."""

    images: Tensor

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> Tensor:
        return self.images[index]


def _named(dataset: Any, labels: list[Any], classes: Sequence[str] | None) -> list[Any]:
    """Each of torchvision's folders numbers its own classes, so one that lacks a class would shift the rest."""
    own = getattr(dataset, "classes", None)
    if own is None or classes is None or list(own) == list(classes):
        return labels
    position = {name: index for index, name in enumerate(classes)}
    if unknown := sorted({own[label] for label in labels} - position.keys()):
        raise UsageError(
            f"The test class '{unknown[0]}' is no training class. {suggestion(unknown[0], classes)}"
        )
    return [position[own[label]] for label in labels]


def data_of(train: Any, test: Any, classes: Sequence[object] | None) -> Data:
    inputs, labels = _read(train)
    declared = getattr(train, "classes", None)
    test_inputs, test_labels = ((), []) if test is None else _read(test)
    found, positions = encode_labels(labels + _named(test, test_labels, declared))
    classes = declared if classes is None else classes
    if classes is not None and found.dtype.kind in "iu":
        positions = found[positions]
    else:
        classes = found.tolist()
    tested = None if test is None else Samples(test_inputs, positions[len(labels) :])
    return Data(Samples(inputs, positions[: len(labels)]), classes, test=tested)
