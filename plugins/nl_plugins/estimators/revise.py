import math
from collections.abc import Sequence
from typing import Literal

import attrs
import torch
from attrs.validators import gt
from torch import Tensor, nn

from nl_plugins.estimators.bltm import Bltm
from nlcore import (
    Batch,
    Epoch,
    Estimator,
    Network,
    Optimiser,
    Output,
    Stage,
    Trainable,
    Transition,
    UsageError,
    WarmUp,
    option,
    part,
    state,
)


class Slack(nn.Module):
    """|T + D| with rows normalised. T is floored, since the absolute value has no gradient at 0."""

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.offsets = nn.Parameter(torch.zeros(num_classes, num_classes))

    def forward(self, matrix: Tensor) -> Tensor:
        revised = (matrix.clamp_min(1e-8) + self.offsets).abs()
        return revised / revised.sum(-1, keepdim=True)


@attrs.define
class Revise(Estimator):
    """Runs another estimator as usual, then freezes its T and trains one K x K slack D with the classifier.

    `--revise` wraps the chosen estimator in this one: T-Revision is `anchor` with `reweight`, and PTD-R-V and
    BLTM-V follow likewise. D learns from Reweight's live weight, or with any other utilizer from the Forward
    likelihood. With two networks, each is revised in turn, on all samples.

    The authors' Adam at 5e-7 moves nothing in a short stage. By default the classifier keeps the run's
    optimiser at a tenth of its rate, and D's rate lets an entry move by 1 / K, or at most 0.1, over the
    stage. The bound matters: once the classifier has memorised labels, the likelihood pulls T towards I.
    """

    paper = "Xia, Liu, Wang, Han, Gong, Niu and Sugiyama, NeurIPS 2019"
    departures = (
        "D is added once and the rows are normalised, where the codes add it for each sample, or normalise "
        "columns."
    )

    base: Estimator = part("anchor", "The estimator whose T is revised.")
    epochs: float = option(0.25, "The revision's length, as a share of the main stage's.", gt(0))
    lr: float | None = option(None, "Train both with the authors' Adam at this rate; theirs is 5e-7.", gt(0))
    when: Literal["after", "throughout"] = option(
        "after", "In a stage of its own, or in the main one by the run's optimiser, as in BLTM's code."
    )
    slack: Slack = state()
    started: bool = state(False)
    unrevised: Network | None = state()
    """The classifier as the main stage left it, for a T(x) that reads it and would otherwise drift with it."""

    def published(self) -> dict[str, object]:
        return {"when": "throughout"} if isinstance(self.base, Bltm) else {"lr": 5e-7}

    @property
    def per_sample(self) -> bool:
        return self.base.per_sample

    @property
    def factorised(self) -> bool:
        return False  # the slack is added to whole matrices

    @property
    def frozen(self) -> bool:
        return self.base.frozen and self.when == "after"

    @property
    def uses_dynamics(self) -> bool:
        return self.base.uses_dynamics

    def setup(self) -> None:
        self.base.setup()
        self.slack = Slack(self.context.num_classes)
        if self.when == "throughout" and not self.base.frozen:
            raise UsageError(
                "revise.when=throughout needs an estimator that fixes T first, such as anchor or bltm. Leave it out."
            )
        if self.per_sample and not self.base.frozen:
            self.unrevised = self.context.new_network()

    def warm_up(self) -> WarmUp | None:
        return self.base.warm_up()

    def after_warm_up(self) -> None:
        self.base.after_warm_up()

    def stages_before(self) -> Sequence[Stage]:
        return self.base.stages_before()

    def trains(self) -> Sequence[Trainable]:
        return [Trainable(self.slack)] if self.when == "throughout" else self.base.trains()

    def before_epoch(self, epoch: Epoch) -> None:
        self.base.before_epoch(epoch)

    def after_step(self, batch: Batch) -> None:
        self.base.after_step(batch)

    def after_training(self) -> None:
        self.base.after_training()

    def choose_samples(self, ids: Tensor) -> Tensor:
        return self.base.choose_samples(ids)

    def held_out_logits(self) -> Tensor | None:
        return self.base.held_out_logits()

    def regulariser(self, batch: Batch, output: Output, transition: Transition) -> Tensor | float:
        return self.base.regulariser(batch, output, transition)

    def transition(self, batch: Batch, output: Output) -> Transition:
        if self.when == "after" and not self.started:
            return self.base.transition(batch, output)
        with torch.no_grad():
            fixed = self.base.transition(batch, self.unrevised(batch.inputs) if self.unrevised else output)
        return Transition(self.slack(fixed.matrix.detach()))

    def stages_after(self) -> list[Stage]:
        if self.when == "throughout":
            return [*self.base.stages_after()]
        context, network = self.context, self.learner.network
        epochs = context.share_of_epochs(self.epochs)
        if self.lr:
            of_network = of_slack = Optimiser(
                algorithm="adam", lr=self.lr, weight_decay=1e-4, schedule="constant"
            )
        else:
            steps = epochs * math.ceil(len(context.labels) / context.batch_size)
            of_network = attrs.evolve(context.optimiser, lr=context.optimiser.lr / 10)
            # An Adam step is about as long as its rate, and one cycle averages half its peak.
            of_slack = Optimiser(algorithm="adam", lr=2 / max(context.num_classes, 10) / max(steps, 100))
        stage = Stage(
            name="revise",
            epochs=epochs,
            trains=[Trainable(network, of_network), Trainable(self.slack, of_slack)],
            start=self._start,
            loss=self._loss,
            scored=[network],
        )
        return [*self.base.stages_after(), stage]

    def _start(self) -> None:
        self.started = True
        if self.unrevised:
            self.unrevised.load_state_dict(self.learner.network.state_dict())

    def _loss(self, batch: Batch) -> Tensor:
        assert self.learner.utilizer
        output = self.learner.network(batch.inputs)
        return self.learner.utilizer.live_loss(output.logits, batch, self.transition(batch, output))
