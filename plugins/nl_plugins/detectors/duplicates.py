import math
from collections.abc import Iterator

import attrs
import torch
from attrs.validators import gt, lt
from torch import Tensor

from nl_plugins.detectors.blanks import blank_rows
from nl_plugins.detectors.copies import NEARNESS, equal_pairs, linked, near_pairs
from nlcore import Detector, Finding, Inspection, option

_CHANCE_PAIRS = 0.1  # that may be expected in a whole data set
_MOST_COLUMNS_COUNTED = 256


def _equal_by_chance(features: Tensor) -> Tensor:
    """(N,): whether a row's values are so common that another row might well have them all."""
    log_chance = torch.zeros(len(features))
    columns = features[:, :_MOST_COLUMNS_COUNTED]
    for column in columns.T:
        _, places, counts = column.unique(return_inverse=True, return_counts=True)
        log_chance += (counts[places] / len(column)).log()
    # Columns depend on each other, so only half of what they say is counted.
    return log_chance / 2 > math.log(_CHANCE_PAIRS / len(features))


@attrs.define
class Duplicates(Detector):
    """Equal and nearly equal samples. One in the test split whose twin trains is a `leak`, and any other a `duplicate`.

    Each is listed once, beside the first of its group. The score is above 0.5 where their labels differ. Two
    samples are nearly equal if they are far nearer than their other neighbours: in a picture's 8 x 8 thumbnail,
    mirrored or not, or in features that vary in so many ways that chance would not do it. Texts are equal whatever
    their case and punctuation. Equal rows of common values do not count.
    """

    nearness: float = option(
        NEARNESS, "A copy is within this share of the distance to the 16th neighbour.", gt(0), lt(1)
    )

    def find(self, inspection: Inspection) -> Iterator[Finding]:
        count, parts = (
            len(inspection.labels),
            [equal_pairs(inspection), *near_pairs(inspection, self.nearness)],
        )
        pairs, gaps = torch.cat([each.rows for each in parts], 1), torch.cat([each.gaps for each in parts])
        kept = ~blank_rows(inspection)[pairs].any(0) & (pairs[0] != pairs[1])
        if inspection.kind.name == "features" and inspection.features is not None and kept[:count].any():
            kept[:count] &= ~_equal_by_chance(inspection.features)
        pairs, gaps = pairs[:, kept], gaps[kept]
        least = torch.ones(count).scatter_reduce(0, pairs.flatten(), gaps.repeat(2), "amin").tolist()
        labels, tested = inspection.labels.tolist(), inspection.tested.tolist()
        for row, first in enumerate(linked(pairs, count).tolist()):
            if row != first:
                differ = labels[row] != labels[first] and min(labels[row], labels[first]) >= 0
                kind = "leak" if tested[row] and not tested[first] else "duplicate"
                yield Finding(row, kind, (differ + 1 - least[row]) / 2, first)
