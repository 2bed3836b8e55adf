"""What the small-loss methods share: a forget rate, its schedule, and the selection."""

import math

import attrs
from attrs.validators import ge, le, lt
from torch import Tensor

from nl_plugins.confidence import most_confident
from nlcore import Epoch, Strategy, WarmUp, option, state


def smallest(losses: Tensor, forget_rate: float) -> Tensor:
    """The rows of the floor((1 - r) n) smallest losses, and at least one."""
    kept = max(1, math.floor((1 - forget_rate) * len(losses) + 1e-9))
    return losses.detach().argsort(stable=True)[:kept]


@attrs.define
class SmallLossStrategy(Strategy):
    forget_rate: float | None = option(
        None,
        "The share of each batch to drop. By default it is the rate of --noise, which marks the run as an "
        "oracle; without one it is estimated after a warm-up.",
        ge(0),
        lt(1),
    )
    ramp: float = option(0.05, "The share of the stage over which the rate rises from 0.", ge(0), le(1))
    final_rate: float | None = state()
    current_rate: float = state(0.0)

    def setup(self) -> None:
        self.final_rate = self.context.oracle_noise_rate() if self.forget_rate is None else self.forget_rate

    def warm_up(self) -> WarmUp | None:
        return WarmUp() if self.final_rate is None else None

    def after_warm_up(self) -> None:
        if self.final_rate is not None:
            return
        p = sum(self.context.predict(learner.network).softmax(1) for learner in self.learners)
        assert isinstance(p, Tensor)
        # Where the networks are surest they are seldom wrong, so a disagreement is the label's fault.
        sure = most_confident(p, 0.8)
        self.final_rate = min(0.9, float((p.argmax(1) != self.context.labels)[sure].float().mean()))
        self.context.note(f"The noise rate is estimated at {self.final_rate:.1%}; that is the forget rate.")

    def before_epoch(self, epoch: Epoch) -> None:
        assert self.final_rate is not None
        self.current_rate = self.final_rate * (min(1, epoch.progress / self.ramp) if self.ramp else 1)
