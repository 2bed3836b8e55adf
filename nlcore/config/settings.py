"""The engine's own settings: the sections `run`, `train`, `warmup`, `data` and `validation` of a config."""

from pathlib import Path
from typing import Literal

import attrs
from attrs.validators import ge, le, lt

from nlcore.api import Optimiser, option


@attrs.frozen
class Run:
    """The section `run`, less the plugins that it names. The flags of these names say what each is for."""

    labels: Path | tuple[Path, ...] | None = None
    revise: bool = False
    as_published: bool = False
    preset_options: tuple[str, ...] = ()
    """Stored by a run: where its preset has another paper's form of a method, which is no change of nl's."""
    freeze: bool = False
    head: str | None = None
    """With `freeze`: the backbone that reads the features."""
    unlabelled: str | None = None
    class_weight: str | None = None
    seed: int = attrs.field(default=0, validator=ge(0))

    @property
    def label_files(self) -> tuple[Path, ...]:
        return (self.labels,) if isinstance(self.labels, Path) else self.labels or ()


@attrs.frozen
class Train(Optimiser):
    epochs: int = option(20, "The length of the main stage. The default follows the data's size.", ge(1))
    warmup_epochs: int | None = option(None, "The warm-up's length; by default, what the method asks.", ge(0))
    batch_size: int = option(128, "Samples a step, over all processes together.", ge(2))
    precision: Literal["auto", "fp32", "bf16", "fp16"] = option(
        "auto", "The backbone's precision. auto is bf16 where the hardware has it, and else fp32."
    )
    compile: bool = option(False, "Compile the backbone with torch.compile; pays on long runs.")
    deterministic: bool = option(False, "On a GPU, use only kernels that repeat bit for bit; slower.")
    trackers: tuple[str, ...] = option((), "Accelerate trackers that also get the metrics: tensorboard, ...")

    @property
    def optimiser(self) -> Optimiser:
        return Optimiser(**{name: getattr(self, name) for name in attrs.fields_dict(Optimiser)})


@attrs.frozen
class Inputs:
    image_size: int | None = option(None, "The side that images are resized to.", ge(1), le(2048))
    shift: int = option(0, "Move training images by up to this many pixels, padding with zeros.", ge(0))
    flip: bool = option(False, "Mirror half the training images. The default follows the data.")
    average_flips: bool = option(False, "With flip: predict by the mean over a picture and its mirror image.")
    imbalance: float = option(
        1.0, "Thin the training set to a long tail: the last class keeps one sample in this many.", ge(1)
    )
    workers: int | None = option(None, "Processes that read streamed data; by default, up to 8.", ge(0))


@attrs.frozen
class Validation:
    fraction: float = option(
        0.1, "The share held out, with its noisy labels. 0 holds out none.", ge(0), lt(1)
    )
    keep: Literal["best", "last"] = option("best", "The epoch to keep, from the main stage on.")
    near_copies: bool = option(
        True, "Look for near copies, and keep them in one fold and on one side of the split."
    )
    calibrate: bool = option(True, "Fit the model's temperature to the held-out labels, through T.")
    best_on_test: bool = option(
        False, "Test after every epoch, and also report the best, as some papers do. It chooses nothing."
    )
    curves: bool = option(False, "Also record all that the truth scores after every epoch; slower.")


@attrs.frozen
class Settings:
    train: Train
    data: Inputs
    validation: Validation
    warmup: Optimiser


SECTIONS: dict[str, type] = {"train": Train, "warmup": Optimiser, "data": Inputs, "validation": Validation}
