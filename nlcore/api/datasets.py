"""Reads a caller's torch `Dataset`s, for `Data.from_datasets`."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from nlcore.api.errors import UsageError, suggestion
from nlcore.api.labels import encode_labels

_MEMORY_LIMIT = 2 * 2**30

Split = tuple[Any, Any]
"""Inputs and labels, as `Samples` takes them."""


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
    input_of: Callable[[Any], Tensor]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Tensor:
        return self.input_of(self.items[index])


def _input_of(item: Any) -> Tensor:
    return _stored(item[0])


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
            if keep:
                inputs.append(value)
            labels.append(item[1].tolist() if hasattr(item[1], "tolist") else item[1])
    if not keep:
        return _Inputs(dataset, _input_of), labels
    stacked = torch.stack(inputs)
    float_images = stacked.ndim > 2 and stacked.is_floating_point()  # which only a stream may hold
    return _Inputs(stacked, torch.as_tensor) if float_images else stacked, labels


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


def read_datasets(train: Any, test: Any, classes: Sequence[object] | None) -> tuple[Split, Split | None, Any]:
    inputs, labels = _read(train)
    declared = getattr(train, "classes", None)
    test_inputs, test_labels = ((), []) if test is None else _read(test)
    found, positions = encode_labels(labels + _named(test, test_labels, declared))
    classes = declared if classes is None else classes
    if classes is not None and found.dtype.kind in "iu":
        positions = found[positions]
    else:
        classes = found.tolist()
    tested = None if test is None else (test_inputs, positions[len(labels) :])
    return (inputs, positions[: len(labels)]), tested, classes
