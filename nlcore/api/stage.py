"""How a plugin asks for training. It declares a stage, and the engine's one loop runs it."""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import attrs
from attrs.validators import deep_iterable, ge, gt, le, lt
from torch import Tensor, nn

from nlcore.api.batch import Batch
from nlcore.api.network import Network
from nlcore.api.options import option


@attrs.frozen
class Optimiser:
    algorithm: Literal["adamw", "adam", "sgd", "muon"] = option(
        "adamw",
        "The optimiser. muon orthogonalises the hidden layers' updates, and takes AdamW for the rest.",
    )
    lr: float = option(3e-3, "The peak learning rate.", gt(0))
    momentum: float = option(0.9, "SGD's or Muon's momentum, or Adam's first beta.", ge(0), lt(1))
    weight_decay: float = option(0.0, "Weight decay.", ge(0))
    schedule: Literal["one-cycle", "constant", "cosine", "step", "linear"] = option(
        "one-cycle",
        "one-cycle rises linearly over the first tenth of a stage and then falls to 0; step divides by 10 "
        "at each milestone; linear falls to 0 from the first milestone.",
    )
    milestones: tuple[float, ...] = option(
        (0.5, 0.75), "Shares of the stage, for step and linear.", deep_iterable([ge(0), le(1)])
    )
    nesterov: bool = option(False, "Nesterov's momentum, for sgd.")
    clip: float | None = option(None, "The largest norm of each network's gradient.", gt(0))

    def lr_at(self, progress: float) -> float:
        match self.schedule:
            case "one-cycle":
                return self.lr * min(progress / 0.1, (1 - progress) / 0.9)
            case "cosine":
                return self.lr * (1 + math.cos(math.pi * progress)) / 2
            case "step":
                return self.lr * 0.1 ** sum(progress >= milestone for milestone in self.milestones)
            case "linear" if progress > (start := min(self.milestones, default=0)):
                return self.lr * (1 - progress) / (1 - start)
        return self.lr


@attrs.frozen
class Trainable:
    """A module that a stage trains. It must be a learner's network, or be held in a `state` field."""

    module: nn.Module
    optimiser: Optimiser | None = None
    """None means the run's own, from `train.*`."""


@attrs.frozen
class Epoch:
    index: int
    count: int

    @property
    def progress(self) -> float:
        """The share of the stage that is done. Schedules follow this, and so suit any `--epochs`."""
        return self.index / self.count


@attrs.frozen(kw_only=True)
class WarmUp:
    """A request to train on plain cross-entropy first. All requests merge into one stage."""

    share: float = 0.25
    """Its length, as a share of the main stage's."""
    confidence_penalty: float = 0.0
    """The weight of sum_k p_k ln p_k, which is added to the loss."""


@attrs.frozen(kw_only=True)
class Stage:
    """Its callbacks keep what they learn in `state` fields: a resumed run does not repeat `start`."""

    name: str
    epochs: int
    trains: Sequence[Trainable]
    loss: Callable[[Batch], Tensor]
    start: Callable[[], None] = lambda: None
    samples: Callable[[Epoch], Tensor | None] = lambda epoch: None
    """Called before each epoch. It gives the ids to train on, repeats allowed, or None for all.
    With (n, m) ids a batch is m equal blocks, one from each column."""
    after_step: Callable[[Batch], None] = lambda batch: None
    """Called when the weights have moved, without gradients."""
    scored: Sequence[Network] = ()
    """Networks whose mean logits are scored on the noisy validation labels after each epoch."""
    keep: Literal["best", "last"] = "best"
    """`best` returns all state to the latest epoch that scored about as well as any. Unscored, the last is kept."""
    finish: Callable[[], None] = lambda: None
