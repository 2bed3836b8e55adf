import math
from typing import Literal

import attrs
import torch
from attrs.validators import gt, le
from torch import Tensor

from nl_plugins.estimators.constant import ConstantEstimator
from nlcore import WarmUp, option


def at_percentile(values: Tensor, percentile: float) -> Tensor:
    """The position of the value at that percentile."""
    return values.kthvalue(min(len(values), math.floor(percentile / 100 * len(values)) + 1)).indices


def default_percentiles(p: Tensor) -> list[float]:
    """The paper's 97 lies 30% of the way into one of ten equal classes. Rarer classes keep that depth."""
    shares = p.argmax(1).bincount(minlength=p.shape[1]) / len(p)
    percentiles: list[float] = (100 - 30 * shares).clamp_min(97).tolist()
    return percentiles


@attrs.define
class Anchor(ConstantEstimator):
    """After a warm-up, the prediction at a sample that is almost surely of class i is row i of T.

    Predictions come from a pass in eval mode on plain inputs; RENT's code logs them while training.
    The default percentile is the paper's 97 for ten equal classes, and rises for rarer ones, for which the
    97th percentile of all samples would lie outside the class.
    """

    paper = "Patrini, Rozza, Menon, Nock and Qu, CVPR 2017"

    percentile: float | None = option(None, "Of p_i. 100 takes the maximum.", gt(0), le(100))
    pool: Literal["all", "labelled"] = option(
        "all", "Rank all samples, or those labelled i as RENT's code does."
    )

    def warm_up(self) -> WarmUp:
        return WarmUp()

    def after_warm_up(self) -> None:
        self.matrix = self.estimate(
            self.context.predict(self.learner.network).softmax(1), self.context.labels
        )

    def estimate(self, p: Tensor, labels: Tensor) -> Tensor:
        rows = torch.eye(p.shape[1], device=p.device)
        for index, default in enumerate(default_percentiles(p)):
            pool, percentile = (p, default) if self.pool == "all" else (p[labels == index], 97)
            if len(pool):
                rows[index] = pool[at_percentile(pool[:, index], self.percentile or percentile)]
        return rows
