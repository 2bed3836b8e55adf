from collections.abc import Callable, Sequence

import attrs
from torch import Tensor

from nl_plugins.strategies.small_loss import SmallLossStrategy, label_losses, smallest
from nlcore import Batch, Context, Output


def exchange(
    context: Context,
    batch: Batch,
    outputs: Sequence[Output],
    losses: Sequence[Callable[[Batch, Output], Tensor]],
    forget_rate: float,
) -> Tensor:
    """The sum of two networks' losses, each on the samples that the other picks."""
    picks = [smallest(context, batch.ids, label_losses(batch, output), forget_rate) for output in outputs]
    first, second = (
        loss(batch[rows], output[rows])
        for loss, output, rows in zip(losses, outputs, reversed(picks), strict=True)
    )
    return first + second


@attrs.define
class CoTeaching(SmallLossStrategy):
    """Two networks. Each picks the batch's smallest cross-entropies, and the other trains on them.

    The loss is a plain mean; the released code divides by the number kept a second time. A selection keeps
    at least one sample. The model is the mean of both networks' logits.
    """

    paper = "Han, Yao, Yu, Niu, Xu, Hu, Tsang and Sugiyama, NeurIPS 2018"
    departures = "The loss is a plain mean, where the code divides by the number kept a second time."
    networks = 2

    def loss(self, batch: Batch) -> Tensor:
        return self.teach(batch, [learner.network(batch.inputs) for learner in self.learners])

    def teach(self, batch: Batch, outputs: Sequence[Output]) -> Tensor:
        losses = [learner.loss for learner in self.learners]
        return exchange(self.context, batch, outputs, losses, self.rate_at(batch.progress))
