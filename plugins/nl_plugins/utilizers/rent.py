from typing import Literal

import attrs
import torch
from attrs.validators import gt, le
from torch import Tensor
from torch.nn.functional import cross_entropy

from nl_plugins.utilizers.reweight import log_importance
from nlcore import Batch, Transition, UsageError, Utilizer, option, state


def resample(log_weights: Tensor, draws: int) -> Tensor:
    """Indices drawn with replacement. Unlike `torch.multinomial`, this never waits for the device."""
    # In float32, neither the running sum nor the draws could resolve one sample among a million.
    ends = log_weights.double().softmax(0).cumsum(0)
    points = torch.rand(draws, dtype=ends.dtype, device=ends.device) * ends[-1]
    return torch.searchsorted(ends, points, right=True).clamp(max=len(ends) - 1)


@attrs.define
class Rent(Utilizer):
    """Draws samples with chances proportional to p_y / (p @ T)_y, and takes their plain cross-entropy.

    The draw is within each batch, as in the released code; `pool = dataset` is the paper's algorithm.
    The weight always reads column y of T, where the code reads row y for learned matrices.
    """

    paper = "Bae, Shin, Na and Moon, ICLR 2024"
    reads = "column"

    pool: Literal["batch", "dataset"] = option("batch", "Draw from each batch, or once an epoch from all.")
    budget: float = option(1.0, "The number of draws M, as a share of the pool.", gt(0), le(100))
    drawn_for_epoch: bool = state(False)

    def _draws(self, pool: int) -> int:
        return max(1, round(self.budget * pool))

    @torch.no_grad()
    def choose_samples(self, ids: Tensor) -> Tensor:
        if self.pool == "batch":
            return ids
        log_weights = [
            log_importance(output.logits, batch.labels, self.learner.transition(batch, output))
            for batch, output in self.context.outputs(self.learner.network, ids)
        ]
        self.drawn_for_epoch = True
        return ids[resample(torch.cat(log_weights), self._draws(len(ids)))]

    def setup(self) -> None:
        estimator = self.learner.estimator
        if self.pool == "dataset" and estimator and not estimator.frozen:
            raise UsageError(
                "rent.pool=dataset hides the doubted labels from an estimator that learns T in the main stage. "
                "Use rent.pool=batch, or an estimator that fixes T first, such as crossfit or bltm."
            )

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        if self.drawn_for_epoch:
            return cross_entropy(logits, batch.labels)
        return self._resampled(logits, batch, transition)

    def live_loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        # A stage that revises T runs on every sample, so it draws within the batch.
        return self._resampled(logits, batch, transition.detach()) + transition.fit(logits, batch.labels)

    def _resampled(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        drawn = resample(log_importance(logits.detach(), batch.labels, transition), self._draws(len(batch)))
        return cross_entropy(logits, batch.labels, reduction="none").index_select(0, drawn).mean()
