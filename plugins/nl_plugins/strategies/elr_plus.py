import attrs
import torch
from attrs.validators import ge, lt
from torch import Tensor

from nl_plugins.strategies.shared import require_mixable
from nl_plugins.utilizers.elr import MOMENTUM_HELP, WEIGHT_HELP, default_weight, early_learning, remember
from nl_plugins.utilizers.shared import CAPPED_HELP
from nlcore import Batch, Mixture, Network, Strategy, option, state


@attrs.define
class ElrPlus(Strategy):
    """Two networks train by `elr` on mixed inputs. Each one's targets come from a moving average of the other.

    Labels and targets are mixed as the inputs are. A utilizer, and with it an estimator, replaces the
    cross-entropy. The model is the mean of both networks' logits.

    An epoch costs nearly three plain ones. So with the compute of 20 of those it is still underfitted, and trails
    `ce` on Fashion-MNIST under `small-cnn`, which memorises few wrong labels. Give it its full length.

    lambda and beta default as in `elr`.
    """

    paper = "Liu, Niles-Weed, Razavian and Fernandez-Granda, NeurIPS 2020"
    departures = (
        "Both networks see the same batches. An average spans at most a tenth of the steps so far, in place of "
        "the code's ramp over 40,000, and includes BatchNorm's statistics. The code's refinement of the labels, "
        "which it applies only at 100 classes, is left out."
    )
    networks = 2

    momentum: float | None = option(None, MOMENTUM_HELP, ge(0), lt(1))
    weight: float | None = option(None, WEIGHT_HELP, ge(0))
    alpha: float = option(1.0, "Mixing weights come from Beta(alpha, alpha).", ge(0))
    averaging: float = option(0.997, "The paper's gamma: the momentum of the weights' average.", ge(0), lt(1))
    capped: bool = option(True, CAPPED_HELP)
    chosen_weight: float = state(0.0)
    averages: list[Network] = state()
    targets: Tensor = state()
    steps: int = state(0)

    def published(self) -> dict[str, object]:
        return {"capped": False}

    def setup(self) -> None:
        require_mixable(self.context, "elr-plus")
        self.chosen_weight = default_weight(self.context, self.capped) if self.weight is None else self.weight
        self.averages = [self.context.new_network() for _ in self.learners]
        self.targets = torch.zeros(2, len(self.context.labels), self.context.num_classes)

    def loss(self, batch: Batch) -> Tensor:
        losses = []
        for learner, teacher, targets in zip(
            self.learners, reversed(self.averages), self.targets, strict=True
        ):
            with torch.no_grad():
                held = remember(targets, batch.ids, teacher(batch.inputs).logits, self.momentum)
            mixed = Mixture.drawn(batch.inputs, self.alpha)
            output = learner.network(mixed(batch.inputs))
            fit = learner.loss(batch, output).lerp(learner.loss(batch[mixed.partners], output), mixed.share)
            losses.append(fit + self.chosen_weight * early_learning(output.logits, mixed(held)))
        return torch.stack(losses).sum()

    def after_step(self, batch: Batch) -> None:
        self.steps += 1
        for average, learner in zip(self.averages, self.learners, strict=True):
            average.follow(learner.network, min(1, max(1 - self.averaging, 10 / self.steps)))
