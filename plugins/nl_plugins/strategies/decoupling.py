from collections.abc import Sequence

import attrs
from torch import Tensor

from nlcore import Batch, Output, Strategy, WarmUp


def disagreements(outputs: Sequence[Output]) -> Tensor:
    """The rows on which two networks predict different classes."""
    first, second = (output.logits.argmax(1) for output in outputs)
    return (first != second).nonzero().squeeze(1)


@attrs.define
class Decoupling(Strategy):
    """Two warmed-up networks, each trained only on the samples where their predictions differ.

    It needs no noise rate. A batch on which they agree throughout makes no update. The warm-up is a share of
    the main stage, not a fixed number of steps. The model is the mean of both networks' logits.
    """

    paper = "Malach and Shalev-Shwartz, NeurIPS 2017"
    networks = 2

    def warm_up(self) -> WarmUp:
        return WarmUp()

    def loss(self, batch: Batch) -> Tensor:
        outputs = [learner.network(batch.inputs) for learner in self.learners]
        rows = disagreements(outputs)
        if not len(rows):
            self.context.warn("The two networks agreed on a whole batch. Such batches make no update.")
            return batch.inputs.new_zeros(())
        first, second = (
            learner.loss(batch[rows], output[rows])
            for learner, output in zip(self.learners, outputs, strict=True)
        )
        return first + second
