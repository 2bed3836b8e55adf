from typing import Literal

import attrs
import torch
from attrs.validators import gt, le
from torch import Tensor
from torch.nn.functional import cross_entropy

from nl_plugins.formulas import off_mps
from nl_plugins.utilizers.resampling import Resampling
from nlcore import Batch, Epoch, Transition, UsageError, option, state

_BUDGET_WHILE_LEARNING = 16
_MEMORISING_LEAD = 0.05


def resample(log_weights: Tensor, draws: int) -> Tensor:
    """Indices drawn with replacement. Unlike `torch.multinomial`, this never waits for a CUDA device."""
    # In float32, neither the running sum nor the draws could resolve one sample among a million.
    ends = off_mps(log_weights).double().softmax(0).cumsum(0)
    points = torch.rand(draws, dtype=ends.dtype, device=ends.device) * ends[-1]
    return torch.searchsorted(ends, points, right=True).clamp(max=len(ends) - 1).to(log_weights.device)


@attrs.define
class Rent(Resampling):
    """Draws samples with chances proportional to p_y / (p @ T)_y, and takes their plain cross-entropy.

    The draw is within each batch, as in the released code; `pool = dataset` is the paper's algorithm.

    Chance in the draws keeps a network from memorising, and only slows one that is still learning. So by default
    a batch gets 16 draws a sample until the network agrees with its training labels 5 points more often than
    with the validation labels, and one from then on. The paper always draws one.
    """

    pool: Literal["batch", "dataset"] = option("batch", "Draw from each batch, or once an epoch from all.")
    budget: float | None = option(
        None,
        "The draws M, as a multiple of the pool. By default 16 until the network memorises, then 1.",
        gt(0),
        le(100),
    )
    drawn_for_epoch: bool = state(False)
    still_learning: bool = state(False)
    seen: int = state(0)
    agreed: Tensor | int = state(0)

    def published(self) -> dict[str, object]:
        return super().published() | {"budget": 1.0}

    def _draws(self, pool: int) -> int:
        return max(1, round((self.budget or (_BUDGET_WHILE_LEARNING if self.still_learning else 1)) * pool))

    def before_epoch(self, epoch: Epoch) -> None:
        if self.still_learning and self.seen:
            held_out = self.context.validation_accuracy([self.learner.network]) or 0
            self.still_learning = float(self.agreed) / self.seen - held_out < _MEMORISING_LEAD
        self.seen = self.agreed = 0

    @torch.no_grad()
    def choose_samples(self, ids: Tensor) -> Tensor:
        if self.pool == "batch":
            return ids
        log_weights = [
            self.log_weights(output.logits, batch, self.learner.transition(batch, output))
            for batch, output in self.context.outputs(self.learner.network, ids)
        ]
        self.drawn_for_epoch = True
        return ids[resample(torch.cat(log_weights), self._draws(len(ids)))]

    def setup(self) -> None:
        estimator = self.learner.estimator
        self.still_learning = self.budget is None and self.pool == "batch" and self.context.has_validation
        if self.pool == "dataset" and estimator and not estimator.frozen:
            raise UsageError(
                "rent.pool=dataset hides the doubted labels from an estimator that learns T in the main stage. "
                "Use rent.pool=batch, or an estimator that fixes T first, such as crossfit or bltm."
            )

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        if self.drawn_for_epoch:
            return cross_entropy(logits, batch.labels)
        if self.still_learning:
            self.seen, self.agreed = (
                self.seen + len(batch),
                self.agreed + (logits.argmax(1) == batch.labels).sum(),
            )
        return self._resampled(logits, batch, transition)

    def live_loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        # A stage that revises T runs on every sample, so it draws within the batch.
        return self._resampled(logits, batch, transition.detach()) + transition.fit(logits, batch.labels)

    def _resampled(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        drawn = resample(self.log_weights(logits, batch, transition), self._draws(len(batch)))
        return cross_entropy(logits, batch.labels, reduction="none").index_select(0, drawn).mean()
