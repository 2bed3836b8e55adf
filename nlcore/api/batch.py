"""What a step sees. There is no place in it for a clean label."""

from collections.abc import Callable
from typing import ClassVar, Literal, NoReturn

import attrs
from torch import Tensor

from nlcore.api.errors import UsageError
from nlcore.api.input_kind import InputKind

Strength = Literal["weak", "strong"] | None


@attrs.frozen(eq=False)
class Batch:
    """The whole batch, however many processes share it. `batch[rows]` is a part of it."""

    inputs: Tensor
    """As their kind batches them: (B, C, H, W) in [0, 1] or (B, D). Augmented in training."""
    labels: Tensor
    """(B,): the noisy labels."""
    ids: Tensor
    """(B,): positions in the training set, to index per-sample state with."""
    progress: float = 0.0
    """The share of the stage that is done."""
    _redraw: Callable[[], Tensor] | None = None
    trust: Tensor | None = attrs.field(default=None, kw_only=True)
    """(B,): how much of a label each is. 0 is none at all, and None is 1 for all. See `Transition.evidence`."""
    known: Tensor | None = attrs.field(default=None, kw_only=True)
    """(B, K): the likelihood under each clean class of whatever else was observed, such as a review."""
    _former: Tensor | None = attrs.field(default=None, kw_only=True)
    """(B,): the labels before a review, which are what T explains."""
    _perturb: Callable[[Tensor, Strength], Tensor] | None = attrs.field(default=None, kw_only=True)

    unseen: ClassVar[bool] = False
    """True where an estimator is asked for T(x) of samples that did not train. They have only `inputs`."""

    def __len__(self) -> int:
        return len(self.inputs if self.unseen else self.ids)

    def __getitem__(self, rows: Tensor | slice) -> "Batch":
        trust, known, former = (
            None if each is None else each[rows] for each in (self.trust, self.known, self._former)
        )
        cut = self.inputs[rows], self.labels[rows], self.ids[rows]
        return Batch(
            *cut,
            self.progress,
            lambda: self._redrawn()[rows],
            trust=trust,
            known=known,
            former=former,
            perturb=self._perturb,
        )

    def _redrawn(self) -> Tensor:
        return self._redraw() if self._redraw else self.inputs

    def view(self, strength: Strength = None) -> Tensor:
        """The same inputs under another draw of the run's augmentation. If there is none, the run warns.

        A `weak` view is then changed slightly instead. A `strong` one is always changed as far as its class
        will bear. `InputKind.perturbed` does both.
        """
        if strength not in (None, "weak", "strong"):
            raise UsageError(f'A view is "weak" or "strong", not {strength!r}.')
        inputs = self._redrawn()
        if self._perturb:
            return self._perturb(inputs, strength)
        return InputKind.of(inputs.shape[1:]).perturbed(inputs, strength == "strong") if strength else inputs


class UnseenBatch(Batch):
    __slots__ = ()
    unseen = True

    def __init__(self, inputs: Tensor) -> None:
        for name, value in {
            "inputs": inputs,
            "progress": 1.0,
            "_redraw": None,
            "trust": None,
            "known": None,
            "_former": None,
            "_perturb": None,
        }.items():
            object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> NoReturn:
        if name not in ("ids", "labels"):
            raise AttributeError(name)
        raise UsageError(
            f"This estimator reads batch.{name}, so it has T(x) only for the samples that it trained on. "
            "To give it for others too, it must do without them where batch.unseen is true."
        )


@attrs.frozen(eq=False)
class Output:
    """A network's answer, always in float32. `output[rows]` is a part of it."""

    logits: Tensor
    """(B, K)"""
    features: Tensor
    """(B, D): what the last linear layer reads."""

    def __getitem__(self, rows: Tensor | slice) -> "Output":
        return Output(self.logits[rows], self.features[rows])
