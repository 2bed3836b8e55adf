"""A backbone with its preprocessing and a linear head."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import attrs
import torch
from torch import Tensor, nn

from nlcore.api.batch import Output
from nlcore.api.framing import Framing
from nlcore.api.input_kind import InputKind
from nlcore.migrations.pickles import upgrade_pickled_model

if TYPE_CHECKING:
    from nlcore.api.fitted import Supplement


@attrs.frozen
class InputSpec:
    """What a backbone wants. Images are resized to `shape`, and a grey one is repeated to fill it."""

    shape: tuple[int, ...]
    mean: Sequence[float] | None = attrs.field(default=None, kw_only=True)
    """Per channel, for images in [0, 1]. Without `mean` and `std`, the training data's own are used."""
    std: Sequence[float] | None = attrs.field(default=None, kw_only=True)
    framing: Framing | None = attrs.field(default=None, kw_only=True)
    """Without one, images are stretched to the shape, bilinearly."""
    robust: bool = attrs.field(default=False, kw_only=True)
    """For features: a heavy-tailed column is standardised by its median and its median deviation."""


class KeepsLayout(nn.Module):
    """Shields a module from channels-last memory, on which its own `view` calls would fail."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: Tensor) -> Tensor:
        features: Tensor = self.module(inputs.clone(memory_format=torch.contiguous_format))
        if not isinstance(features, Tensor):
            raise ValueError(f"it must give a tensor of features or logits, not {type(features).__name__}")
        return features.flatten(1)


class Encoder(nn.Module):
    """A backbone with its preprocessing."""

    mean: Tensor
    std: Tensor
    runner: Callable[[Callable[[Tensor], Tensor], Tensor], Tensor] | None = None
    """The engine's, while it trains: it adds mixed precision and the split over processes."""

    def __init__(self, backbone: nn.Module, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.backbone = backbone
        self._shape = shape
        per_channel = (shape[0],) + (1,) * (len(shape) - 1)
        self.register_buffer("mean", torch.zeros(per_channel))
        self.register_buffer("std", torch.ones(per_channel))
        # A model's own account of its width is not always right, so ask it.
        with evaluating(backbone):
            self.width: int = backbone(torch.zeros(2, *shape, dtype=InputKind.of(shape).dtype)).shape[1]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    def _encode(self, inputs: Tensor) -> Tensor:
        prepared = InputKind.of(self._shape).prepared(inputs, self._shape, self.mean, self.std)
        features: Tensor = self.backbone(prepared)
        return features

    def features(self, inputs: Tensor) -> Tensor:
        return self.runner(self._encode, inputs) if self.runner else self._encode(inputs)


class Network(Encoder):
    """`network(batch.inputs)` gives an `Output` for the whole batch.

    Mixed precision and the split over processes happen inside the call. Get one from `Context`. Its `width`
    is that of its features.
    """

    averages_flips: bool = False
    """Whether, out of training, it takes the mean over a picture and its mirror image."""

    def __init__(self, backbone: nn.Module, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__(backbone, shape)
        self.head = nn.Linear(self.width, outputs)
        if isinstance(backbone, KeepsLayout) and self.width == outputs:
            # The caller's module is a classifier already, and starts as itself. Two copies still differ.
            self.head.weight.data.mul_(0.1).add_(torch.eye(outputs))
            self.head.bias.data.zero_()

    def forward(self, inputs: Tensor) -> Output:
        features = self.features(inputs)
        if self.averages_flips and not self.training:
            features = (features + self.features(inputs.flip(3))) / 2
        return Output(self.head(features), features)

    @torch.no_grad()
    def follow(self, other: "Network", weight: float) -> None:
        """Move that share of the way to another's weights and statistics: a moving average, or with 1 a copy."""
        for own, target in zip(self.state_dict().values(), other.state_dict().values(), strict=True):
            if own.is_floating_point():
                own.lerp_(target, weight)

    if TYPE_CHECKING:

        def __call__(self, inputs: Tensor) -> Output: ...


@attrs.frozen
class Calibration:
    """Temperature scaling, and a share of probability that all classes have alike; then any class weights."""

    temperature: float = 1.0
    floor: float = 0.0
    log_weights: Sequence[float] | None = None
    """The p that minimises a loss with class weights w is proportional to w times the unweighted one."""

    def without_class_weights(self) -> "Calibration":
        return attrs.evolve(self, log_weights=None)

    def __call__(self, logits: Tensor) -> Tensor:
        logits = logits / self.temperature
        if self.floor:
            logits = ((1 - self.floor) * logits.softmax(1) + self.floor / logits.shape[1]).log()
        return logits if self.log_weights is None else logits + logits.new_tensor(self.log_weights)


class Model(nn.Module):
    """A run's classifier: float inputs, (B, C, H, W) in [0, 1] or (B, D), to its networks' mean logits, calibrated."""

    def __init__(
        self,
        networks: Sequence[Network],
        frozen: Encoder | None = None,
        supplement: "Supplement | None" = None,
        calibration: Calibration | None = None,
    ) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        self.frozen, self.supplement = frozen, supplement
        self.calibration = calibration or Calibration()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgrade_pickled_model(state, Calibration()))  # type: ignore[no-untyped-call]

    def encoded(self, inputs: Tensor) -> Tensor:
        """What the networks read."""
        if self.frozen is None:
            return inputs
        features = self.frozen.features(inputs)
        return self.supplement.joined(self.frozen.backbone, inputs, features) if self.supplement else features

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = self.encoded(inputs)
        return self.calibration(torch.stack([network(inputs).logits for network in self.networks]).mean(0))


@contextmanager
def evaluating(*modules: nn.Module) -> Iterator[None]:
    modes = [module.training for module in modules]
    try:
        for module in modules:
            module.eval()
        with torch.no_grad():
            yield
    finally:
        for module, mode in zip(modules, modes, strict=True):
            module.train(mode)
