"""The engine's own settings: the sections `run`, `train`, `warmup`, `data` and `validation` of a config."""

from pathlib import Path
from typing import Literal

import attrs
from attrs.validators import ge, le, lt

from nlcore.options import option
from nlcore.stage import Optimiser


@attrs.frozen
class Run:
    data: str | None = option(None, "A data set's name, or a path.")
    labels: Path | None = option(None, "A CSV of id,label that overrides those samples' labels.")
    noise: str | None = option(None, "Noise to add, as NAME or NAME:RATE.")
    estimator: str | None = option(None, "How T is estimated.")
    utilizer: str | None = option(None, "How T, or the labels alone, become a loss.")
    revise: bool = option(False, "Add a last stage that revises T.")
    strategy: str | None = option(None, "Which networks train on which samples.")
    backbone: str | None = option(None, "The network.")
    freeze: bool = option(False, "Keep the pretrained backbone fixed, and train a head on its features.")
    head: str | None = option(None, "With freeze: the backbone that reads the features; mlp by default.")
    seed: int = option(0, "Fixes the noise, the split, the weights and every draw.", ge(0))


@attrs.frozen
class Train(Optimiser):
    epochs: int = option(20, "The length of the main stage. The default follows the data's size.", ge(1))
    warmup_epochs: int | None = option(None, "The warm-up's length; by default, what the method asks.", ge(0))
    batch_size: int = option(128, "Samples a step, over all processes together.", ge(2))
    precision: Literal["auto", "fp32", "bf16", "fp16"] = option(
        "auto", "The backbone's precision. auto is bf16 where the hardware has it, and else fp32."
    )
    compile: bool = option(False, "Compile the backbone with torch.compile; pays on long runs.")
    trackers: tuple[str, ...] = option((), "Accelerate trackers that also get the metrics: tensorboard, ...")

    @property
    def optimiser(self) -> Optimiser:
        return Optimiser(**{name: getattr(self, name) for name in attrs.fields_dict(Optimiser)})


@attrs.frozen
class Inputs:
    image_size: int | None = option(None, "The side that images are resized to.", ge(1), le(2048))
    shift: int = option(0, "Move training images by up to this many pixels, padding with zeros.", ge(0))
    flip: bool = option(False, "Mirror half the training images. The default follows the data.")
    workers: int | None = option(None, "Processes that read streamed data; by default, up to 8.", ge(0))


@attrs.frozen
class Validation:
    fraction: float = option(
        0.1, "The share held out, with its noisy labels. 0 holds out none.", ge(0), lt(1)
    )
    keep: Literal["best", "last"] = option("best", "The epoch to keep, from the main stage on.")
    curves: bool = option(False, "Also record test accuracy and T error after every epoch; slower.")


@attrs.frozen
class Settings:
    train: Train
    data: Inputs
    validation: Validation
    warmup: Optimiser


SECTIONS: dict[str, type] = {
    "run": Run,
    "train": Train,
    "warmup": Optimiser,
    "data": Inputs,
    "validation": Validation,
}
