from typing import Literal

import attrs
import torch
from attrs.validators import ge, gt, le, lt
from torch import Tensor

from nl_plugins.confidence import distil, most_confident
from nl_plugins.held_out import cross_fitted, log_of, p_for_varying_t, predictor_option, trusted
from nlcore import (
    Batch,
    Estimator,
    Network,
    Optimiser,
    Output,
    Predictor,
    Stage,
    Trainable,
    Transition,
    WarmUp,
    option,
    state,
)


@attrs.define
class Bltm(Estimator):
    """A second network learns T(x) on distilled samples, whose predicted class stands in for the clean one.

    The paper distils where max p > (1 + rho) / 2, with rho a known bound on the flip rate; without `rho`,
    the most confident share of each predicted class is taken. The transition network steps on every batch, where the
    released code steps once an epoch. Its head starts at the distilled set's counted T, so that a row says
    something sensible on samples of other classes, where it is never trained. The classifier then trains at the
    run's own rate; the authors' 5e-7 leaves it where the warm-up did.

    Two more defaults are nl's own. With `fit_to`, the samples are distilled by a p that did not train on them:
    the warmed-up network has learned the mistakes that T(x) should hold. Only the class that this p is sure of
    has a learned row, and the others have the identity's. And with `head_speed`, the new head learns faster
    than the backbone below it, or it would stay a constant.
    """

    paper = "Yang, Yang, Han, Liu, Xu, Niu and Liu, ICML 2022"
    departures = (
        "The warm-up's epoch is chosen on noisy validation labels, where the code uses the test set. Each of its "
        "few steps has a whole batch, where the code takes an epoch's last one."
    )
    per_sample = True
    frozen = True

    fit_to: Literal["held-out", "warm-up"] = option(
        "held-out", "The p that distils. The paper's is the warmed-up network's.", formerly="warm-up"
    )
    rho: float | None = option(
        None, "A bound on the flip rate: 0.3 in the paper, 0.1 in the code.", ge(0), lt(1)
    )
    share: float = option(0.8, "Without rho: the share of each predicted class to distil.", gt(0), le(1))
    epochs: float = option(0.25, "The transition stage's length, as a share of the main stage's.", gt(0))
    steps: int | None = option(
        None, "Its length in batches instead. The code steps once in each of 50 epochs.", ge(1), le(1_000_000)
    )
    start: Literal["warm-up", "backbone", "random"] = option(
        "warm-up", "The transition network's first weights. backbone is the warm-up's under a random head."
    )
    algorithm: Literal["run", "sgd"] = option(
        "run", "Its optimiser: the run's, or the code's SGD at a constant rate."
    )
    lr: float | None = option(None, "Its learning rate; by default a third of the run's.", gt(0))
    head_speed: float = option(10.0, "Its head's rate, as a multiple of that.", gt(0), formerly=1.0)
    predictor: Predictor = predictor_option()
    network: Network = state()
    p: Tensor | None = state()
    distilled: Tensor = state()
    guesses: Tensor = state()

    def published(self) -> dict[str, object]:
        return {
            "fit_to": "warm-up",
            "rho": 0.1,
            "start": "backbone",
            "steps": 50,
            "algorithm": "sgd",
            "lr": 0.01,
            "head_speed": 1.0,
        }

    def setup(self) -> None:
        self.network = self.context.new_network(self.context.num_classes**2)

    def warm_up(self) -> WarmUp:
        return WarmUp()

    def after_warm_up(self) -> None:
        if self.fit_to == "held-out":
            logits = cross_fitted(self.context, self.learner.network, self.predictor)
            p, self.p = logits.softmax(1), p_for_varying_t(self.context, logits)
        else:
            p = self.context.predict(self.learner.network).softmax(1)
        kept = most_confident(p, self.share) if self.rho is None else p.amax(1) > (1 + self.rho) / 2
        self.distilled, self.guesses = distil(self.context, p, kept)
        if self.start != "random":
            self.network.backbone.load_state_dict(self.learner.network.backbone.state_dict())
        if self.start == "warm-up":
            ids = self.distilled
            counted = Transition.counted(self.guesses[ids], self.context.labels[ids], p.shape[1])
            start_at(self.network.head, counted.matrix)

    def stages_before(self) -> list[Stage]:
        optimiser = attrs.evolve(self.context.optimiser, lr=self.lr or self.context.optimiser.lr / 3)
        if self.algorithm == "sgd":
            optimiser = Optimiser(algorithm="sgd", lr=optimiser.lr, schedule="constant")
        trains = [Trainable(self.network, optimiser)]
        if self.head_speed != 1:
            faster = attrs.evolve(optimiser, lr=self.head_speed * optimiser.lr)
            trains = [Trainable(self.network.backbone, optimiser), Trainable(self.network.head, faster)]
            trains = [each for each in trains if list(each.module.parameters())]  # a linear backbone has none
        stage = Stage(
            name="transition",
            epochs=1 if self.steps else self.context.share_of_epochs(self.epochs),
            trains=trains,
            samples=lambda epoch: self._transition_samples(),
            loss=lambda batch: row_loss(self._scores(batch), self.guesses[batch.ids], batch.labels),
        )
        return [stage]

    def _transition_samples(self) -> Tensor:
        if self.steps is None:
            return self.distilled
        draws = torch.randint(len(self.distilled), (self.steps * self.context.batch_size,))
        return self.distilled[draws.to(self.distilled.device)]

    def _scores(self, batch: Batch) -> Tensor:
        return self.network(batch.inputs).logits.view(len(batch), self.context.num_classes, -1)

    def held_out_logits(self) -> Tensor | None:
        return log_of(self.p)

    def transition(self, batch: Batch, output: Output) -> Transition:
        with torch.no_grad():
            matrices = self._scores(batch).softmax(2)
        return trusted(matrices, batch, output, self.p)


def row_loss(scores: Tensor, guesses: Tensor, labels: Tensor) -> Tensor:
    """-ln T(x)[y*, y], where T(x) is the row softmax of `scores`."""
    return torch.nn.functional.cross_entropy(Transition(scores).row(guesses), labels)


@torch.no_grad()
def start_at(head: torch.nn.Linear, matrix: Tensor) -> None:
    """Make a head's row softmax give this T for every input, softened so that no entry is stuck at 0."""
    head.weight.zero_()
    head.bias.copy_((matrix + 0.01 / len(matrix)).log().flatten())
