import hashlib
import math
from collections.abc import Iterator

import attrs
import numpy as np
import torch
from attrs.validators import gt, lt
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from nl_plugins.detectors.blanks import blank_rows
from nlcore import Detector, Finding, Inspection, option

_THUMBNAIL, _SMALLEST_PICTURE, _ALIKE_THUMBNAILS = 8, 16, 0.2
_CHANCE_PAIRS = 0.1  # that may be expected in a whole data set
_FEWEST_NEIGHBOURS, _MOST_COLUMNS_COUNTED = 8, 256


def _thumbnails(stored: Tensor) -> Tensor:
    """Resizing, compression, brightness and contrast hardly move them."""
    small = interpolate(
        stored.permute(0, 3, 1, 2).float(), (_THUMBNAIL,) * 2, mode="bilinear", antialias=True
    )
    return normalize((small - small.mean((1, 2, 3), keepdim=True)).flatten(1))


def _dimensions(distances: Tensor) -> Tensor:
    """(N, 1): how many ways a sample can vary, by how its further neighbours' distances grow (Levina and Bickel)."""
    inner = distances.shape[1] // 4
    gaps = (distances[:, -1:] / distances[:, inner:-1]).log().nan_to_num(torch.inf, torch.inf)
    own = gaps.shape[1] / (gaps.sum(1) + inner * gaps[:, 0]).clamp_min(1e-6)
    return own.minimum(own.median()).unsqueeze(1)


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
    samples are nearly equal if they are far nearer than their other neighbours: in a picture's 8 x 8 thumbnail, or
    in features that vary in so many ways that chance would not do it. Equal rows of common values do not count.
    """

    nearness: float = option(
        0.3, "A copy is within this share of the distance to the 16th neighbour.", gt(0), lt(1)
    )

    def _pairs(self, inspection: Inspection) -> Iterator[tuple[Tensor, Tensor]]:
        """Rows, as (2, n), and how far apart each pair is, from 0 to 1."""
        firsts, originals, thumbnails = dict[bytes, int](), list[int](), []
        for part in inspection.stored():
            for row in part.numpy():
                originals.append(firsts.setdefault(hashlib.sha1(row.tobytes()).digest(), len(originals)))
            if inspection.kind.name == "images" and min(part.shape[1:3]) >= _SMALLEST_PICTURE:
                thumbnails.append(_thumbnails(part))
        equal = torch.stack([torch.arange(len(originals)), torch.tensor(originals)])
        if (
            len(firsts) < len(originals)
            and inspection.kind.name == "features"
            and inspection.features is not None
        ):
            equal = equal[:, ~_equal_by_chance(inspection.features)]
        yield equal, torch.zeros(equal.shape[1])
        if len(originals) <= _FEWEST_NEIGHBOURS:
            return
        if thumbnails:
            rows, distances = inspection.neighbours(torch.cat(thumbnails))
            yield self._near(rows, distances, distances < _ALIKE_THUMBNAILS)
        if inspection.features is not None:
            rows, distances = inspection.neighbours()
            by_chance = distances.numel() * (distances / distances[:, -1:]) ** (_dimensions(distances) / 2)
            yield self._near(
                rows, distances, (by_chance < _CHANCE_PAIRS * len(rows) ** 0.5) & (distances > 0)
            )

    def _near(self, rows: Tensor, distances: Tensor, plausible: Tensor) -> tuple[Tensor, Tensor]:
        gaps = (distances / distances[:, -1:]).nan_to_num(0) / self.nearness
        chosen = plausible & (gaps < 1)
        return torch.stack([chosen.nonzero()[:, 0], rows[chosen]]), gaps[chosen]

    def find(self, inspection: Inspection) -> Iterator[Finding]:
        parts, count = [*self._pairs(inspection)], len(inspection.labels)
        pairs, gaps = torch.cat([pairs for pairs, _ in parts], 1), torch.cat([gaps for _, gaps in parts])
        kept = ~blank_rows(inspection)[pairs].any(0) & (pairs[0] != pairs[1])
        pairs, gaps = pairs[:, kept], gaps[kept]
        _, groups = connected_components(
            coo_array((np.ones(len(gaps)), pairs.numpy()), (count, count)), False
        )
        firsts = np.unique(groups, return_index=True)[1][groups]
        least = torch.ones(count).scatter_reduce(0, pairs.flatten(), gaps.repeat(2), "amin").tolist()
        labels, tested = inspection.labels.tolist(), inspection.tested.tolist()
        for row in np.flatnonzero(firsts != np.arange(count)).tolist():
            first = firsts[row]
            differ = labels[row] != labels[first] and min(labels[row], labels[first]) >= 0
            kind = "leak" if tested[row] and not tested[first] else "duplicate"
            yield Finding(row, kind, (differ + 1 - least[row]) / 2, first)
