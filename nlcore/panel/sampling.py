"""Which samples the panel learns from, and in which folds. A copy across folds would vouch for its own label."""

from collections.abc import Hashable, Iterable

import torch
from torch import Tensor

MOST_CHANCE_COPIES = 10
"""More equal rows than this, with labels of their own, are a common value of a few features."""
_MOST_SAMPLES, _MOST_SCORES, _FEWEST_FOR_A_CLASS = 100_000, 2**24, 10
_FEW_SAMPLES = 1000
_SAME_LABELS = 0.98


def numbered(keys: Iterable[Hashable]) -> Tensor:
    """A number for each key, which equal keys share."""
    numbers: dict[Hashable, int] = {}
    return torch.tensor([numbers.setdefault(key, len(numbers)) for key in keys])


def ranks_within(groups: Tensor, order: Tensor | None = None) -> Tensor:
    """Each sample's rank in its group, from 0. `order` lists the samples by rank; by default they rank as they come."""
    order = torch.arange(len(groups), device=groups.device) if order is None else order
    by_group, sizes = order[groups[order].argsort(stable=True)], groups.bincount()
    return by_group.argsort() - (sizes.cumsum(0) - sizes)[groups]


def groups_of(inputs: Tensor | None, labels: Tensor, copies: Tensor) -> tuple[Tensor, Tensor]:
    """Each sample's group, which stays in one fold, and the sample that represents it in training.

    Copies that nearly always repeat their label too are one sample, so the first represents them. Other copies were
    labelled apart: each represents itself, and they share a group unless they are many. `inputs` may be None.
    """
    rows, copies = torch.arange(len(labels)), copies.unique(return_inverse=True)[1]
    originals = _first_of(copies)
    repeated = originals != rows
    if repeated.any() and (labels == labels[originals])[repeated].float().mean() >= _SAME_LABELS:
        distinct = rows[~repeated][:2000]
        if not (len(distinct) < 50 if inputs is None else _equal_by_chance(inputs[distinct])):
            return copies, _first_of(copies * (labels.max() + 1) + labels)
    return torch.where(copies.bincount()[copies] <= MOST_CHANCE_COPIES, originals, rows), rows


def distinct_samples(groups: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    """(K,): how many samples have each label, with copies counted once."""
    pairs: Tensor = (groups * num_classes + labels).unique()
    return (pairs % num_classes).bincount(minlength=num_classes)


def _first_of(keys: Tensor) -> Tensor:
    distinct, keys = keys.unique(return_inverse=True)
    return torch.zeros_like(distinct).scatter_reduce(
        0, keys, torch.arange(len(keys)), "amin", include_self=False
    )[keys]


def _equal_by_chance(distinct: Tensor) -> bool:
    """Whether a new row, with each value drawn from its column, might well equal one of these."""
    matches = torch.stack([(distinct == row).float().mean(0) for row in distinct[:20]]).mean(0)
    return bool(len(distinct) * matches.double().prod() > 0.01)


def folds_of(groups: Tensor, labels: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Each sample's fold. Every label is spread evenly, and a group stays whole."""
    distinct, groups = groups.unique(return_inverse=True)
    label_of = torch.zeros_like(distinct).scatter_reduce(0, groups, labels, "amax")
    shuffled = torch.randperm(len(distinct), generator=generator)
    folds: Tensor = (shuffled[label_of[shuffled].argsort(stable=True)].argsort() % count)[groups]
    return folds


def subsample_with_folds(rows: Tensor, labels: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """As many of these rows as there is room for, with some of every label, in random order; and their folds."""
    rows, sizes = rows[torch.randperm(len(rows))], labels[rows].bincount()
    share = min(_MOST_SAMPLES, _MOST_SCORES // len(sizes)) / len(rows)
    places = ranks_within(labels[rows])
    kept = rows[places < (share * sizes).ceil().clamp_min(_FEWEST_FOR_A_CLASS)[labels[rows]]]
    rows = rows[torch.isin(groups[rows], groups[kept])]
    return rows, folds_of(
        groups[rows], labels[rows], 10 if len(rows) <= _FEW_SAMPLES else 5, torch.default_generator
    )


def bytes_needed(count: int, width: int, classes: int) -> int:
    """Roughly, at the panel's peak: six chains' scores of each member, copies of the inputs, and the kernel's map."""
    used = min(count, _MOST_SAMPLES, _MOST_SCORES // classes)
    return 4 * used * (70 * classes + 4 * width + 2 * 1024)
