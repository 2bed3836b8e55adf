import math
from collections.abc import Sequence

import attrs
import torch
from attrs.validators import ge, gt
from torch import Tensor

from nl_plugins.strategies.co_teaching import exchange
from nl_plugins.strategies.small_loss import label_losses
from nlcore import Batch, Network, Output, Stage, Strategy, Trainable, UsageError, option, state

_PAPER_EPOCHS = 200
_RANGES = dict(x1=1, x2=1, b=0.5, c=1, d=0.5, f=1, g=1, h=0.5, u=0.5, v=2, s=0.5, z=2)  # noqa: C408
_FORGET_NOTHING = [1.0, 1.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.0, 1.0, 0.0, 1.0]


def forget_rate(schedule: Sequence[float], progress: float) -> float:
    """Three rising curves, mixed, less two that let samples back in. `schedule` is 12 numbers in (0, 1)."""
    x1, x2, b, c, d, f, g, h, u, v, s, z = (
        x * top for x, top in zip(schedule, _RANGES.values(), strict=True)
    )
    epoch = progress * _PAPER_EPOCHS
    rate: float = (
        x1 * (1 - math.exp(-b * epoch**c))
        + (1 - x1) * x2 * (1 - (1 + d * epoch) ** -f)
        + (1 - x1) * (1 - x2) * (1 - math.log1p(g) / math.log1p(g + h * epoch))
        - u * progress**v
        - s * math.log1p(epoch**z) / math.log1p(_PAPER_EPOCHS**z)
    )
    return min(0.99, max(0.0, rate))


def newton_step(betas: Tensor, draw: Tensor) -> Tensor:
    """(n, 2) Beta parameters, moved by one Newton step up the log density of `draw`, and kept at 1 or more."""
    totals = betas.sum(1, keepdim=True)
    score = torch.stack([draw, 1 - draw], 1).log() - betas.digamma() + totals.digamma()
    curvature = betas.polygamma(1).diag_embed() - totals.polygamma(1).unsqueeze(2)
    step: Tensor = torch.linalg.solve(curvature, score)
    return (betas + step).clamp_min(1)


@attrs.define
class S2e(Strategy):
    """Co-teaching with a forget-rate schedule that is searched for, so that it needs no noise rate.

    Each round draws schedules from 12 Beta distributions, trains a fresh pair of networks on each with
    cross-entropy, and moves the distributions by a Newton step on the best draw's log density. The main
    stage uses the best schedule of all. A schedule's 200 epochs are stretched over whichever stage runs it.

    Schedules are scored on the noisy validation labels; the released code scores them on the clean test set.
    The paper's budget, 60 full runs, is rounds=10, draws=6, trial_length=1; the default costs about two.
    As so few draws may all be harmful, we add a last trial that forgets nothing.
    The rate stays within 0 and 0.99, and a selection keeps at least one sample.
    """

    paper = "Yao, Yang, Han, Niu and Kwok, ICML 2020"
    departures = (
        "Schedules are scored on the noisy validation labels, where the code uses the test set. A last trial "
        "forgets nothing."
    )
    networks = 2

    rounds: int = option(2, "Rounds of the search.", ge(1))
    draws: int = option(4, "Schedules tried in each round.", ge(1))
    trial_length: float = option(0.25, "Each trial's epochs, as a share of the main stage's.", gt(0))
    trial_networks: list[Network] = state()
    betas: Tensor = state()
    schedules: list[list[float]] = state()
    scores: list[float] = state()

    def published(self) -> dict[str, object]:
        return {"rounds": 10, "draws": 6, "trial_length": 1.0}

    def setup(self) -> None:
        if not self.context.has_validation:
            raise UsageError(
                "s2e scores its schedules on validation data, and this run has none. "
                "Hold some out with --set validation.fraction=0.1, or use co-teaching."
            )
        self.trial_networks = [self.context.new_network() for _ in self.learners]
        self.betas = torch.ones(len(_RANGES), 2)
        self.schedules, self.scores = [], []

    def stages_before(self) -> list[Stage]:
        return [
            Stage(
                name=f"search-{trial + 1}",
                epochs=self.context.share_of_epochs(self.trial_length),
                trains=[Trainable(network) for network in self.trial_networks],
                loss=self._trial_loss,
                start=self._start_trial,
                finish=self._finish_trial,
            )
            for trial in range(self.rounds * self.draws + 1)
        ]

    def _start_trial(self) -> None:
        for network in self.trial_networks:
            self.context.reset(network)
        draw = torch.distributions.Beta(*self.betas.cpu().T).sample()  # MPS has no Beta
        last = len(self.schedules) == self.rounds * self.draws
        self.schedules = [*self.schedules, _FORGET_NOTHING if last else draw.clamp(1e-6, 1 - 1e-6).tolist()]

    def _trial_loss(self, batch: Batch) -> Tensor:
        outputs = [network(batch.inputs) for network in self.trial_networks]
        rate = forget_rate(self.schedules[-1], batch.progress)
        return exchange(self.context, batch, outputs, [_cross_entropy] * 2, rate)

    def _finish_trial(self) -> None:
        self.scores = [*self.scores, self.context.validation_accuracy(self.trial_networks) or 0.0]
        done = len(self.scores)
        if done % self.draws == 0:
            self.betas = newton_step(self.betas, self.betas.new_tensor(self._best(since=done - self.draws)))
        if done > self.rounds * self.draws:
            rates = [forget_rate(self._best(), step / 100) for step in range(1, 101)]
            self.context.note(
                f"The best schedule forgets {max(rates):.1%} at most and {rates[-1]:.1%} at the end."
            )
            if not any(rates):
                self.context.warn(
                    "The best schedule's forget rate is 0, so no sample is dropped for its loss."
                )

    def _best(self, since: int = 0) -> list[float]:
        return self.schedules[self.scores.index(max(self.scores[since:]), since)]

    def loss(self, batch: Batch) -> Tensor:
        outputs = [learner.network(batch.inputs) for learner in self.learners]
        losses = [learner.loss for learner in self.learners]
        return exchange(self.context, batch, outputs, losses, forget_rate(self._best(), batch.progress))


def _cross_entropy(batch: Batch, output: Output) -> Tensor:
    return label_losses(batch, output).mean()
