import attrs
import torch
from attrs.validators import gt, lt
from scipy.optimize import brentq
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from nlcore import Data, Noise, NoiseModel, Samples, UsageError, option

_SIDE, _MOST_FEATURES = 8, 4096


def _features(samples: Samples) -> Tensor:
    def of(rows: Tensor) -> Tensor:
        inputs = samples.kind.batched(samples.read(rows))
        return (adaptive_avg_pool2d(inputs, _SIDE) if samples.kind.name == "images" else inputs).flatten(1)

    if samples.kind.name not in ("images", "features") or of(torch.arange(1)).shape[1] > _MOST_FEATURES:
        raise UsageError(
            f"The noise margin takes images, or up to {_MOST_FEATURES:,} features. Choose another."
        )
    return torch.cat([*map(of, torch.arange(len(samples)).split(1024))])


def class_scores(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """(N, K): each class's log-likelihood, if classes are Gaussian with one covariance."""
    points, sizes = (
        (features - features.mean(0)) / features.std(0).clamp_min(1e-6),
        labels.bincount(minlength=classes),
    )
    means = points.new_zeros(classes, points.shape[1]).index_add_(0, labels, points) / sizes.clamp_min(
        1
    ).unsqueeze(1)
    gaps = points - means[labels]
    slopes = torch.linalg.solve(gaps.T @ gaps / len(gaps) + 1e-2 * torch.eye(gaps.shape[1]), means.T)
    scores: Tensor = points @ slopes - (means.T * slopes).sum(0) / 2
    return scores


@attrs.define
class Margin(NoiseModel):
    """Samples near a class boundary flip, to the class beyond it.

    The boundaries are those of Gaussian classes with one covariance, on the features or on a picture's 8 x 8
    thumbnail. A label's chance to flip is a sigmoid of how small its margin is, centred so that a share r flips.
    Papers take the margin from a trained network, which would tie the noise to one backbone.
    """

    paper = "After Zhang, Zheng, Wu, Goswami and Chen, ICLR 2021"
    argument = "rate"

    rate: float = option(0.2, "The share of labels that change.", gt(0), lt(1))
    softness: float = option(0.5, "The sigmoid's width, in standard deviations of the margins.", gt(0))

    def corrupt(self, data: Data) -> Noise:
        clean = data.train.labels
        scores = class_scores(_features(data.train), clean, len(data.classes))

        def against(rows: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
            """The margin of these classes, and their rivals."""
            best, rivals = scores[rows].scatter(1, classes.unsqueeze(1), -torch.inf).max(1)
            return (scores[rows, classes] - best).double(), rivals

        margins, _ = against(torch.arange(len(clean)), clean)
        width = self.softness * float(margins.std()) + 1e-9
        ends = float(margins.min()) - 40 * width, float(margins.max()) + 40 * width
        centre = brentq(lambda x: float(((x - margins) / width).sigmoid().mean()) - self.rate, *ends)

        def rows_of_t(rows: Tensor, classes: Tensor) -> Tensor:
            own, rivals = against(rows, classes)
            flips = ((centre - own) / width).sigmoid().float().unsqueeze(1)
            matrix = torch.zeros(len(rows), scores.shape[1]).scatter_(1, rivals.unsqueeze(1), flips)
            return matrix.scatter_(1, classes.unsqueeze(1), 1 - flips)

        return Noise.drawn(rows_of_t, clean)
