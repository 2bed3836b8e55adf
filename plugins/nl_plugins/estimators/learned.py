"""What the estimators that learn one T beside the classifier share."""

from typing import Literal

import attrs
import torch
from attrs.validators import ge, le
from torch import Tensor

from nl_plugins.estimators.anchor import anchors
from nlcore import Batch, Estimator, Optimiser, Transition, WarmUp, option

_SAMPLES_BEHIND_A_GIVEN_ROW = 1000


@attrs.frozen(eq=False)
class Sharpened(Transition):
    """A T that is fitted against p raised to a power."""

    power: float

    def fit(self, logits: Tensor, labels: Batch | Tensor) -> Tensor:
        return super().fit(self.power * logits, labels)


def started(matrix: Tensor, counts: Tensor) -> Tensor:
    """`matrix` with the counted rows whose diagonal leads. The warm-up has not learned the other classes."""
    smoothed = counts + 1 / len(matrix)  # an entry of 0 would get no gradient
    rows = smoothed / smoothed.sum(1, keepdim=True)
    learned = (rows.diagonal() >= rows.amax(1)) & counts.any(1)
    return torch.where(learned.unsqueeze(1), rows, matrix)


def optimiser_of_t(run: Optimiser, algorithm: Literal["adam", "sgd"], lr: float) -> Optimiser:
    """On the run's schedule, and without weight decay."""
    return attrs.evolve(
        run,
        algorithm=algorithm,
        lr=lr,
        weight_decay=0.0,
        momentum=0.9 if algorithm == "sgd" else run.momentum,
    )


@attrs.define
class LearnedEstimator(Estimator):
    """The likelihood cannot tell a noisy T with a sure p from a clean T with an unsure p.

    A network is unsure while it is young, so T drifts towards the identity, and the papers' weak terms need
    far more steps than a short run has to bring it back. Both options keep it from drifting.
    """

    warm_start: bool = option(
        True, "Start T at the labels counted after a warm-up. false is the paper's start.", formerly=False
    )
    sharpen: float = option(
        2.0, "T is fitted against p to this power. 1 is the paper's.", ge(1), le(100), formerly=1.0
    )

    def published(self) -> dict[str, object]:
        return {"warm_start": False, "sharpen": 1.0}

    @property
    def starts_warm(self) -> bool:
        return self.warm_start

    def warm_up(self) -> WarmUp | None:
        return WarmUp(share=1 / 6) if self.starts_warm else None

    def after_warm_up(self) -> None:
        if self.starts_warm:
            classes = self.context.num_classes
            clean, noisy = anchors(self.context.predict(self.learner.network), self.context.labels)
            with torch.no_grad():
                self.start_at(
                    (clean * classes + noisy).bincount(minlength=classes**2).view(classes, -1).float()
                )

    @torch.no_grad()
    def start_from(self, matrix: Tensor) -> None:
        self.start_at(_SAMPLES_BEHIND_A_GIVEN_ROW * matrix)

    def start_at(self, counts: Tensor) -> None:
        """Set T from (K, K) counts of samples, by their class and their label."""
        raise NotImplementedError
