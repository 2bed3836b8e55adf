"""What sort of thing a sample is. The engine asks this, and never a tensor's rank."""

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from nlcore.api.errors import UsageError
from nlcore.api.framing import Framing
from nlcore.api.registry import discover

if TYPE_CHECKING:
    from nlcore.api.samples import Samples

FEATURES, IMAGES, TEXT = "features", "images", "text"
"""The names of the kinds that inputs are taken for where they declare none."""


class Shape(tuple[int, ...]):
    """One input's sizes as a network sees them: a tuple that also carries the inputs' kind."""

    kind: "InputKind"
    framing: Framing | None = None


class InputKind:
    """How samples of one sort are stored, batched, augmented and shown, and which backbone suits them.

    A subclass has a `name` and no state. Declare it as `Samples(inputs, labels, kind=Mine())`, and register it
    under `nl_input_kinds`, so that a saved model opens without the program that trained it.
    """

    name: ClassVar[str]
    dtype: ClassVar[torch.dtype] = torch.float32
    """Of a batch's inputs. Floats are standardised along their first axis; integers reach the backbone as they are."""
    settings: ClassVar[tuple[str, ...]] = ()
    """Which of `data.image_size`, `data.shift` and `data.flip` apply, without the `data.`."""
    frozen_backbone: ClassVar[str | None] = None
    """The pretrained backbone of `--freeze` and of an audit, if there is one."""
    second_backbone: ClassVar[str | None] = None
    """Takes the default backbone's place where that does not understand the samples."""

    @staticmethod
    def of(shape: tuple[int, ...]) -> "InputKind":
        """The kind that a shape from nl carries. A bare (C, H, W) means images, and any other features."""
        if isinstance(shape, Shape):
            return shape.kind
        return InputKind.named(IMAGES if len(shape) == 3 else FEATURES)

    @staticmethod
    def named(name: str) -> "InputKind":
        """A kind that is installed, or whose class has been imported."""
        if name not in DEFINED:
            # An outside package's kind is loaded last, and so replaces nl's own of that name.
            for entry in sorted(discover().input_kinds, key=lambda entry: entry.package != "nlcore"):
                if entry.name == name:
                    entry.load()
        if name not in DEFINED:
            raise discover().missing(f"'{name}' is a kind of input that is not installed or imported.")
        return DEFINED[name]()

    @staticmethod
    def as_tensor(values: Any) -> Tensor:
        """An array, a tensor or a list of either, with its own type. What holds no numbers is refused."""
        return as_tensor(values, "inputs")

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            DEFINED[cls.name] = cls

    def stored(self, values: Any) -> Tensor:
        """Inputs as a source gives them, or a list of a stream's items: checked, as one tensor with a row a sample."""
        return as_tensor(values, "inputs").to(self.dtype).contiguous()

    def batched(self, stored: Tensor) -> Tensor:
        """Stored rows as `batch.inputs`."""
        return stored

    def augmented(self, stored: Tensor, settings: Mapping[str, Any], generator: torch.Generator) -> Tensor:
        """Stored rows, changed at random for training. `settings` is the section `data`; draw from `generator`."""
        return stored

    def perturbed(self, inputs: Tensor, strong: bool) -> Tensor:
        """A batch's inputs as a weak or a strong view of them. Draw from torch's global generator."""
        return inputs

    def prepared(self, inputs: Tensor, shape: tuple[int, ...], mean: Tensor, std: Tensor) -> Tensor:
        """A batch's inputs as a backbone for this shape takes them. It is part of the saved model."""
        return (inputs - mean).div_(std) if self.dtype.is_floating_point else inputs

    def shown(self, stored: Tensor) -> Image.Image | str | None:
        """One stored sample on an audit's page."""
        return None

    def in_words(self, shape: tuple[int, ...]) -> str:
        """What inputs must be for a model that trained on this shape. Inputs in the same words fit it."""
        return f"{self.name} of shape {shape}"

    def backbone(self, samples: "Samples", on_cpu: bool) -> tuple[str, str]:
        """The default backbone, by its name or its role in `nl_defaults`, and the reason for it."""
        return "backbone for features", f"as the inputs are {self.name}"

    def is_large(self, shape: tuple[int, ...]) -> bool:
        """Whether files of this shape are read at a pretrained backbone's size, and not at their own."""
        return False

    def suits_freezing(self, samples: "Samples") -> bool:
        """Whether a run that leaves the network open takes `frozen_backbone`."""
        return False

    def quick_backbone(self, samples: "Samples") -> str | None:
        """What the default method trains from scratch in place of `backbone`'s, if these samples have such a one."""
        return None

    def may_suit_freezing(self, samples: "Samples") -> bool:
        """Whether a trial should decide between `quick_backbone` and `frozen_backbone`."""
        return False

    def length(self, shape: tuple[int, ...], large_backbone: bool) -> float:
        """Multiplies the default epochs."""
        return 1

    def recipe(self, samples: "Samples", large_backbone: bool) -> Mapping[str, object]:
        """Default settings for these samples, such as `{"data.flip": True}`."""
        return {}


DEFINED: dict[str, type[InputKind]] = {}


def shaped(kind: InputKind, sizes: Iterable[int], framing: Framing | None = None) -> Shape:
    shape = Shape(sizes)
    shape.kind, shape.framing = kind, framing
    return shape


def as_tensor(values: Any, what: str) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach().cpu()
    of_tensors = isinstance(values, list) and bool(values) and isinstance(values[0], Tensor)
    array = np.stack(values) if of_tensors else np.asarray(values)
    if array.dtype.kind not in "buif":
        raise UsageError(f"The {what} must be numbers, not {array.dtype}.")
    if isinstance(values, np.memmap) and array.dtype.isnative and array.flags.c_contiguous:
        with warnings.catch_warnings(action="ignore"):  # that it may be read-only: nl never writes to inputs
            return torch.from_numpy(array)
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))
