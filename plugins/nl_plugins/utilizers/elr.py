import attrs
import torch
from attrs.validators import ge, lt
from torch import Tensor
from torch.nn.functional import cross_entropy

from nl_plugins.utilizers.shared import by_class_count, commonest_share
from nlcore import Batch, Transition, Utilizer, option, state


@attrs.define
class Elr(Utilizer):
    """l_y + lambda ln(1 - <p, t>), where t is a running mean of the sample's own predictions, from 0.

    A network learns the right labels first, and the second term holds it to those early predictions.
    There p is clamped to [1e-4, 1 - 1e-4]. A sample that is twice in a batch updates its t once.
    The defaults are the authors' for CIFAR-10 up to 10 classes, theirs for CIFAR-100 from 100, and in
    between for the rest. Where one label dominates, the first predictions all name it and would be locked
    in, so the default lambda is lower there; a rare class that is learned late can still suffer.
    This is ELR, not the two-network ELR+.
    """

    paper = "Liu, Niles-Weed, Razavian and Fernandez-Granda, NeurIPS 2020"
    reads = "nothing"

    momentum: float | None = option(
        None, "The paper's beta. By default 0.7 up to 10 classes, rising to 0.9 at 100.", ge(0), lt(1)
    )
    weight: float | None = option(
        None,
        "The paper's lambda. By default 3 up to 10 classes, rising to 7 at 100, and at most 0.75 over the "
        "commonest label's share.",
        ge(0),
    )
    chosen_weight: float = state(0.0)
    targets: Tensor = state()

    def setup(self) -> None:
        labels, classes = self.context.labels, self.context.num_classes
        default = min(by_class_count(classes, 3, 7), 0.75 / commonest_share(labels))
        self.chosen_weight = default if self.weight is None else self.weight
        self.targets = torch.zeros(len(labels), classes, device=labels.device)

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        momentum = by_class_count(logits.shape[1], 0.7, 0.9) if self.momentum is None else self.momentum
        p = logits.softmax(1).clamp(1e-4, 1 - 1e-4)
        # Repeats of an id all write their first row's value, or the order of the writes would matter.
        first = (batch.ids.unsqueeze(1) == batch.ids).byte().argmax(1)
        latest = (p / p.sum(1, keepdim=True)).detach()[first]
        targets = latest.lerp(self.targets[batch.ids], momentum)
        self.targets[batch.ids] = targets
        regulariser = torch.log1p(-(p * targets).sum(1)).mean()
        return cross_entropy(logits, batch.labels) + self.chosen_weight * regulariser
