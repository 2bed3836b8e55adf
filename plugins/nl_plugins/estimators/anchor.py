import math
from typing import Literal

import attrs
import torch
from attrs.validators import gt, le
from torch import Tensor
from torch.nn.functional import one_hot

from nl_plugins.confidence import most_confident_of_each
from nl_plugins.estimators.constant import ConstantEstimator
from nlcore import Transition, WarmUp, option

ANCHOR_SHARE = 0.8


def at_percentile(values: Tensor, percentile: float) -> Tensor:
    """The position of the value at that percentile."""
    return values.kthvalue(min(len(values), math.floor(percentile / 100 * len(values)) + 1)).indices


def default_percentiles(p: Tensor) -> list[float]:
    """The paper's 97 lies 30% of the way into one of ten equal classes. Rarer classes keep that depth."""
    shares = p.argmax(1).bincount(minlength=p.shape[1]) / len(p)
    percentiles: list[float] = (100 - 30 * shares).clamp_min(97).tolist()
    return percentiles


def _classes_and_margins(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The class whose mean prediction each sample's is nearest, and its lead on the next.

    Within a class, p_i is highest where the labels happen to be cleanest, and under a heavy flip the argmax
    strays to the class flipped to. A class's mean averages both away.
    """
    logits = logits - logits.mean(1, keepdim=True)
    guesses = logits.argmax(1)
    members = one_hot(guesses, logits.shape[1]).float()
    sizes = members.sum(0)
    means = members.T @ logits / sizes.clamp_min(1).unsqueeze(1)
    variance = (logits - means[guesses]).square().mean()
    # The log posterior of Gaussians of that variance, times it. The sizes keep a common class out of a rare one.
    scores = logits @ means.T - means.square().sum(1) / 2 + variance * sizes.clamp_min(1).log()
    best, classes = scores.masked_fill(sizes == 0, -torch.inf).topk(2)
    return classes[:, 0], best[:, 0] - best[:, 1]


def anchors(logits: Tensor, labels: Tensor, share: float = ANCHOR_SHARE) -> tuple[Tensor, Tensor]:
    """The classes and the labels of the most confident `share` of each class's samples."""
    classes, margins = _classes_and_margins(logits)
    kept = most_confident_of_each(classes, margins, share)
    return classes[kept], labels[kept]


@attrs.define
class SingleAnchor(ConstantEstimator):
    """After a warm-up, row i of T is the prediction at one sample, high in the order of p_i."""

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


@attrs.define
class Anchor(SingleAnchor):
    """After a warm-up, the chances of the labels at samples that are almost surely of class i are row i of T.

    The paper reads them off the prediction at one sample. That needs a calibrated network, which a short
    warm-up kept by its accuracy is not, and it picks the spot where the labels happen to be cleanest. So by
    default a `share` of each class are anchors, and their labels are counted. They are the samples whose
    predictions lie most clearly nearest the class's mean prediction. Where classes overlap widely, that
    counts some overlap as noise: lower the share.

    `share = none`, a `percentile` or `pool = labelled` gives the paper's one anchor. The default percentile is
    its 97 for ten equal classes, and rises for rarer ones, for which the 97th percentile of all samples would
    lie outside the class. Predictions come from a pass in eval mode on plain inputs; RENT's code logs them
    while training.
    """

    paper = "Patrini, Rozza, Menon, Nock and Qu, CVPR 2017"
    tolerance = 0.1

    share: float | None = option(
        ANCHOR_SHARE,
        "Of each class, to count as anchors. none is the paper's one.",
        gt(0),
        le(1),
        formerly=None,
    )

    def published(self) -> dict[str, object]:
        return {"share": None}

    def after_warm_up(self) -> None:
        if self.share is None or self.percentile is not None or self.pool == "labelled":
            super().after_warm_up()
            return
        pairs = anchors(self.context.predict(self.learner.network), self.context.labels, self.share)
        self.matrix = Transition.counted(*pairs, self.context.num_classes).matrix
