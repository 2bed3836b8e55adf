import attrs
import torch
from attrs.validators import ge, le, lt
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from nlcore import Batch, Epoch, Transition, Utilizer, option, state


@attrs.define
class Bootstrap(Utilizer):
    """The target is a mix of the label and a running mean of the network's predictions for that sample."""

    reads = "nothing"

    trust: float = option(0.3, "The label's share of the target.", ge(0), le(1))
    momentum: float = option(0.7, "The share of the running mean that an epoch keeps.", ge(0), lt(1))
    beliefs: Tensor = state()

    def setup(self) -> None:
        self.beliefs = one_hot(self.context.labels, self.context.num_classes).float()

    def before_epoch(self, epoch: Epoch) -> None:
        if epoch.index:  # an untrained network has nothing to add
            predictions = self.context.predict(self.learner.network).softmax(1)
            self.beliefs = torch.lerp(predictions, self.beliefs, self.momentum)

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        on_labels = cross_entropy(logits, batch.labels)
        return self.trust * on_labels + (1 - self.trust) * cross_entropy(logits, self.beliefs[batch.ids])
