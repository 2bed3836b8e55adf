"""What `Context.panel` gives."""

import math
from collections.abc import Mapping

import attrs
from torch import Tensor

from nlcore.api.input_kind import InputKind
from nlcore.api.network import Network
from nlcore.api.transition import Transition

_MOST_PIXELS = 256


@attrs.frozen(kw_only=True, eq=False)
class Panel:
    """The out-of-fold predictions of the run's predictor, with the T that goes with them."""

    logits: Tensor
    """(N, K), by id: ln p of the clean class, from models that did not train on the sample."""
    transition: Transition
    network: Network | None
    """Its model, fitted to all samples, if it read the inputs and had enough to learn from."""
    shares: Mapping[str, float]
    """Each member's share of the ensemble's margin, by its name."""
    uncopied: Tensor
    """(V,): which validation samples are a fair test: those with no copy in training, each counted once."""
    taught: bool = False
    """Whether reviewed labels have recalibrated it, so that agreement with noisy labels no longer measures it."""
    unlabelled: Tensor | None = None
    """(U, K): ln p of the samples of `Context.unlabelled`, if there are any."""

    @staticmethod
    def reads(shape: tuple[int, ...]) -> bool:
        """Whether such inputs can serve as features: they are features, or the pixels of tiny pictures."""
        kind = InputKind.of(shape).name
        return kind == "features" or (kind == "images" and math.prod(shape) <= _MOST_PIXELS)
