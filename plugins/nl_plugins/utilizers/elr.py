import attrs
import torch
from attrs.validators import ge, lt
from torch import Tensor
from torch.nn.functional import cross_entropy

from nl_plugins.utilizers.shared import CAPPED_HELP, by_class_count, commonest_share
from nlcore import Batch, Context, Transition, Utilizer, option, state

MOMENTUM_HELP = "The paper's beta. By default 0.7 up to 10 classes, rising to 0.9 at 100."
WEIGHT_HELP = (
    "The paper's lambda. By default 3 up to 10 classes, rising to 7 at 100, and at most 0.75 over the "
    "commonest label's share."
)


def default_weight(context: Context, capped: bool) -> float:
    weight = by_class_count(context.num_classes, 3, 7)
    return min(weight, 0.75 / commonest_share(context.labels)) if capped else weight


def _clamped(logits: Tensor) -> Tensor:
    return logits.softmax(1).clamp(1e-4, 1 - 1e-4)


def remember(targets: Tensor, ids: Tensor, logits: Tensor, momentum: float | None) -> Tensor:
    """Moves these samples' rows of `targets` towards the prediction, and gives them."""
    momentum, p = (
        by_class_count(logits.shape[1], 0.7, 0.9) if momentum is None else momentum,
        _clamped(logits.detach()),
    )
    # Repeats of an id all write their first row's value, or the order of the writes would matter.
    first = (ids.unsqueeze(1) == ids).byte().argmax(1)
    targets[ids] = (p / p.sum(1, keepdim=True))[first].lerp(targets[ids], momentum)
    return targets[ids]


def early_learning(logits: Tensor, targets: Tensor) -> Tensor:
    return torch.log1p(-(_clamped(logits) * targets).sum(1)).mean()


@attrs.define
class Elr(Utilizer):
    """l_y + lambda ln(1 - <p, t>), where t is a running mean of the sample's own predictions, from 0.

    A network learns the right labels first, and the second term holds it to those early predictions.
    There p is clamped to [1e-4, 1 - 1e-4]. A sample that is twice in a batch updates its t once.
    The defaults are the authors' for CIFAR-10 up to 10 classes, theirs for CIFAR-100 from 100, and in
    between for the rest. Where one label dominates, the first predictions all name it and would be locked
    in, so the default lambda is lower there; a rare class that is learned late can still suffer.
    The two-network form is `elr-plus`.
    """

    paper = "Liu, Niles-Weed, Razavian and Fernandez-Granda, NeurIPS 2020"
    reads = "nothing"

    momentum: float | None = option(None, MOMENTUM_HELP, ge(0), lt(1))
    weight: float | None = option(None, WEIGHT_HELP, ge(0))
    capped: bool = option(True, CAPPED_HELP)
    chosen_weight: float = state(0.0)
    targets: Tensor = state()

    def published(self) -> dict[str, object]:
        return {"capped": False}

    def setup(self) -> None:
        labels = self.context.labels
        self.chosen_weight = default_weight(self.context, self.capped) if self.weight is None else self.weight
        self.targets = torch.zeros(len(labels), self.context.num_classes, device=labels.device)

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        targets = remember(self.targets, batch.ids, logits, self.momentum)
        return cross_entropy(logits, batch.labels) + self.chosen_weight * early_learning(logits, targets)
