"""What a step sees. There is no place in it for a clean label."""

from collections.abc import Callable

import attrs
from torch import Tensor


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
    """(B, K): the likelihood under each clean class of whatever else was observed, such as other answers."""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Tensor | slice) -> "Batch":
        trust, known = (None if each is None else each[rows] for each in (self.trust, self.known))
        cut = self.inputs[rows], self.labels[rows], self.ids[rows]
        return Batch(*cut, self.progress, lambda: self.view()[rows], trust=trust, known=known)

    def view(self) -> Tensor:
        """The same inputs under another random augmentation."""
        return self._redraw() if self._redraw else self.inputs


@attrs.frozen(eq=False)
class Output:
    """A network's answer, always in float32. `output[rows]` is a part of it."""

    logits: Tensor
    """(B, K)"""
    features: Tensor
    """(B, D): what the last linear layer reads."""

    def __getitem__(self, rows: Tensor | slice) -> "Output":
        return Output(self.logits[rows], self.features[rows])
