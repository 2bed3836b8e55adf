import attrs
from torch import Tensor
from torch.nn.functional import cross_entropy

from nl_plugins.strategies.small_loss import SmallLossStrategy, smallest
from nlcore import Batch, Output


@attrs.define
class CoTeaching(SmallLossStrategy):
    """Two networks. Each picks the batch's smallest cross-entropies, and the other trains on them.

    The loss is a plain mean; the released code divides by the number kept a second time.
    The model is the mean of both networks' logits.
    """

    paper = "Han, Yao, Yu, Niu, Xu, Hu, Tsang and Sugiyama, NeurIPS 2018"
    networks = 2

    def loss(self, batch: Batch) -> Tensor:
        return self.exchange(batch, [learner.network(batch.inputs) for learner in self.learners])

    def exchange(self, batch: Batch, outputs: list[Output]) -> Tensor:
        picks = [
            smallest(cross_entropy(output.logits, batch.labels, reduction="none"), self.current_rate)
            for output in outputs
        ]
        first, second = (
            learner.loss(batch[rows], output[rows])
            for learner, output, rows in zip(self.learners, outputs, reversed(picks), strict=True)
        )
        return first + second
