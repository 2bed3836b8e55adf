from collections.abc import Iterator

import attrs
import torch
from attrs.validators import gt
from torch import Tensor
from torch.nn.functional import normalize

from nl_plugins.detectors.blanks import blank_rows
from nlcore import Detector, Finding, Inspection, option, row_chunks

_FEWEST_SAMPLES, _FEWEST_FEATURES = 50, 64
_CLOSEST, _WEIGHT_OF_LABELS = 4, 0.4
_TIMES_AS_FAR = 3


def _standardised(values: Tensor, least: float = 1e-9) -> Tensor:
    gaps = values - values.median()
    return gaps / (1.48 * gaps.abs().median()).clamp_min(least)


def _beyond(values: Tensor, ordinary: Tensor) -> Tensor:
    """How far past the 95th percentile, in steps from the 80th to that. A long tail so raises its own bar."""
    lower, upper = (
        values[ordinary].kthvalue(max(1, int(share * ordinary.sum()))).values for share in (0.8, 0.95)
    )
    return (values - upper) / (upper - lower).clamp_min(1e-9)


def _of_no_class(features: Tensor, labels: Tensor, neighbours: Tensor) -> Tensor:
    """Off-topic samples often come in kinds, so a sample's neighbours count against it too."""
    points, known = normalize(features), labels >= 0
    centres = normalize(
        points.new_zeros(int(labels.max()) + 1, points.shape[1]).index_add_(0, labels[known], points[known])
    )
    remote = _standardised(torch.cat([-(part @ centres.T).amax(1) for part in points.split(4096)]))
    around = labels[neighbours]
    votes = torch.cat(
        [
            ((part.unsqueeze(1) == part.unsqueeze(2)).sum(2) * (part >= 0)).amax(1)
            for part in around.split(4096)
        ]
    )
    mixed = 1 - votes / (around >= 0).sum(1).clamp_min(1) - (around < 0).all(1).float()
    return (remote + remote[neighbours[:, :_CLOSEST]].mean(1)) / 2 + _WEIGHT_OF_LABELS * _standardised(
        mixed, 0.2
    )


def _cosine_to_neighbours(features: Tensor, neighbours: Tensor) -> Tensor:
    """The mean cosine to the closest. Among many features, all distances are alike, and only angles tell."""
    points = features - features.mean(0)
    normalize(points, out=points)
    cosines = torch.empty(len(points))
    for rows in row_chunks(len(points), _CLOSEST * points.shape[1]):
        cosines[rows] = (points[neighbours[rows, :_CLOSEST]] * points[rows, None]).sum(2).mean(1)
    return cosines


@attrs.define
class Outliers(Detector):
    """Samples of no class. It needs 50 samples, and features.

    Among 64 or more features, that is one that points to no class's centre, whose nearest neighbours do not
    either, and whose neighbours' labels are mixed; or one whose cosine to its neighbours is under a third of the
    usual, as plain noise's is. Among any number, it is also one that lies over three times as far from its
    neighbours as most do. If more than about one in twenty are off-topic, they count as ordinary.
    """

    fence: float = option(1.4, "How far past the 95th percentile, in steps from the 80th to the 95th.", gt(0))

    def find(self, inspection: Inspection) -> Iterator[Finding]:
        features, ordinary = inspection.features, ~blank_rows(inspection)
        if features is None or ordinary.sum() < _FEWEST_SAMPLES:
            return
        neighbours, distances = inspection.neighbours()
        reach = distances[:, distances.shape[1] // 2]
        lonely = reach > _TIMES_AS_FAR * reach[reach > 0].nanmedian()
        beyond = _beyond((reach + 1e-9).log(), ordinary) / 2 * lonely
        if features.shape[1] >= _FEWEST_FEATURES:
            beyond = beyond.maximum(_beyond(_of_no_class(features, inspection.labels, neighbours), ordinary))
            cosines = _cosine_to_neighbours(features, neighbours)
            beyond = beyond.maximum(
                _beyond(-cosines, ordinary) * (cosines < cosines.median() / _TIMES_AS_FAR)
            )
        for row in (ordinary & (beyond > self.fence)).nonzero().flatten().tolist():
            yield Finding(row, "outlier", float(beyond[row] / (beyond[row] + self.fence)))
