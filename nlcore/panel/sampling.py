"""Which samples the panel learns from, and in which folds. A copy across folds would vouch for its own label."""

import torch
from torch import Tensor

MOST_CHANCE_COPIES = 10
"""More equal rows than this, with labels of their own, are a common value of a few features."""
_MOST_SAMPLES, _MOST_SCORES, _FEWEST_FOR_A_CLASS = 100_000, 2**24, 10
_FEW_SAMPLES = 1000
_SAME_LABELS = 0.98


def groups_of(inputs: Tensor, labels: Tensor, copies: Tensor) -> tuple[Tensor, Tensor]:
    """The group of each sample, which shares a fold, and the sample that stands for it."""
    rows, copies = torch.arange(len(labels)), copies.unique(return_inverse=True)[1]
    originals = _first_of(copies)
    repeated = originals != rows
    if repeated.any() and (labels == labels[originals])[repeated].float().mean() >= _SAME_LABELS:
        if not _equal_by_chance(inputs[rows[~repeated][:2000]]):
            return copies, _first_of(copies * (labels.max() + 1) + labels)
    return torch.where(copies.bincount()[copies] <= MOST_CHANCE_COPIES, originals, rows), rows


def _first_of(keys: Tensor) -> Tensor:
    distinct, keys = keys.unique(return_inverse=True)
    return torch.zeros_like(distinct).scatter_reduce(0, keys, torch.arange(len(keys)), "amin", include_self=False)[keys]


def _equal_by_chance(distinct: Tensor) -> bool:
    """Whether a new row, with each value drawn from its column, might well equal one of these."""
    matches = torch.stack([(distinct == row).float().mean(0) for row in distinct[:20]]).mean(0)
    return bool(len(distinct) * matches.double().prod() > 0.01)


def drawn(rows: Tensor, labels: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """As many of these rows as there is room for, in random order, and their folds.

    Every label is spread evenly over the folds, and a group stays whole.
    """
    distinct, groups = groups[rows].unique(return_inverse=True)
    groups, labels = torch.randperm(len(distinct))[groups], labels[rows]
    label_of = torch.zeros_like(distinct).scatter_reduce(0, groups, labels, "amax")
    places, sizes = label_of.argsort(stable=True).argsort(), label_of.bincount()
    share = min(_MOST_SAMPLES, _MOST_SCORES // len(sizes)) / len(rows)
    kept = places - (sizes.cumsum(0) - sizes)[label_of] < (share * sizes).ceil().clamp_min(_FEWEST_FOR_A_CLASS)[label_of]
    order = torch.randperm(len(rows))
    order = order[kept[groups[order]]]
    return rows[order], places[groups[order]] % (10 if len(rows) <= _FEW_SAMPLES else 5)
