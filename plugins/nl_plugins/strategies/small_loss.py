"""What the small-loss methods share: a forget rate, its schedule, and the selection."""

import math

import attrs
import torch
from attrs.validators import ge, le, lt
from torch import Tensor
from torch.nn.functional import cross_entropy

from nl_plugins.confidence import most_confident
from nl_plugins.formulas import ramp
from nlcore import Batch, Context, Output, Strategy, WarmUp, option, state

_RAMP_STEPS, _LONGEST_RAMP = 3900, 0.8


def label_losses(batch: Batch, output: Output) -> Tensor:
    return cross_entropy(output.logits, batch.labels, reduction="none")


def smallest(context: Context, ids: Tensor, losses: Tensor, forget_rate: float) -> Tensor:
    """The rows of the floor((1 - r) n) smallest losses, and at least one."""
    kept = math.floor((1 - forget_rate) * len(losses) + 1e-9)
    if not kept:
        context.warn("The forget rate left no sample in a selection, so the smallest loss was kept.")
    rows = losses.detach().argsort(stable=True)[: max(1, kept)]
    context.log_selection(ids, torch.zeros_like(ids, dtype=torch.bool).index_fill_(0, rows, True), -losses)
    return rows


@attrs.define
class SmallLossStrategy(Strategy):
    forget_rate: float | None = option(
        None,
        "The share of each batch to drop. By default it is the rate of --noise, which marks the run as an "
        "oracle; without one it is estimated after a warm-up.",
        ge(0),
        lt(1),
    )
    ramp: float | None = option(
        None,
        "The share of the stage over which the rate rises from 0. By default it takes the papers' 3,900 steps, "
        "or 0.8 at most: a network that selects sooner drops the classes that it has not learned yet.",
        ge(0),
        le(1),
    )
    final_rate: float | None = state()

    def setup(self) -> None:
        self.final_rate = self.context.oracle_noise_rate() if self.forget_rate is None else self.forget_rate

    def warm_up(self) -> WarmUp | None:
        return WarmUp() if self.final_rate is None else None

    def after_warm_up(self) -> None:
        if self.final_rate is None:
            self.final_rate = self._estimated_noise_rate()
            self.context.note(
                f"The noise rate is estimated at {self.final_rate:.1%}; that is the forget rate."
            )
        if not self.final_rate:
            self.context.warn("The forget rate is 0, so no sample is dropped for its loss.")

    def _estimated_noise_rate(self) -> float:
        p = torch.stack([self.context.predict(learner.network).softmax(1) for learner in self.learners]).mean(
            0
        )
        # Where the networks are most confident they are seldom wrong, so a disagreement is the label's fault.
        sure = most_confident(p, 0.8)
        return min(0.9, float((p.argmax(1) != self.context.labels)[sure].float().mean()))

    def rate_at(self, progress: float) -> float:
        assert self.final_rate is not None
        if self.ramp is not None:
            return self.final_rate * ramp(progress, 0, self.ramp)
        steps = self.context.epochs * max(1, len(self.context.labels) / self.context.batch_size)
        return self.final_rate * ramp(progress, 0, min(_LONGEST_RAMP, _RAMP_STEPS / steps))
