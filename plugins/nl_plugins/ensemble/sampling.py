"""Which samples the ensemble learns from."""

import torch
from torch import Tensor

from nl_plugins.maths.ranks import ranks_within
from nlcore import Task

MOST_SCORES = 2**24  # samples times classes: each member holds that many for every chain
_FEWEST_FOR_A_CLASS = 10  # so that each fold has some
_MOST_UNLABELLED = 20_000  # bounds the neighbour search of self-training
_LEAST_UNLABELLED_SHARE = 0.1  # of the labelled samples; fewer would add nothing


def subsample(task: Task, most: int) -> Tensor:
    """Rows in random order: about `most` of the representatives, with some of every label, and whole groups."""
    rows, labels, groups = task.representatives.unique(), task.labels, task.groups
    rows, sizes = rows[torch.randperm(len(rows))], labels[rows].bincount()
    share = min(most, MOST_SCORES // len(sizes)) / len(rows)
    quotas = (share * sizes).ceil().clamp_min(_FEWEST_FOR_A_CLASS)
    # A group's rows rank together, or the quota would take a part of most groups.
    group_of = groups[rows].unique(return_inverse=True)[1]
    places = torch.arange(len(rows))
    firsts = torch.zeros_like(rows).scatter_reduce(0, group_of, places, "amin", include_self=False)
    kept = rows[ranks_within(labels[rows], firsts[group_of].argsort(stable=True)) < quotas[labels[rows]]]
    whole_groups: Tensor = rows[torch.isin(groups[rows], groups[kept])]
    return whole_groups


def unlabelled_subsample(unlabelled: Tensor | None, labelled: int) -> Tensor | None:
    """In random order."""
    if unlabelled is None or len(unlabelled) < max(_FEWEST_FOR_A_CLASS, _LEAST_UNLABELLED_SHARE * labelled):
        return None
    return unlabelled[torch.randperm(len(unlabelled))[:_MOST_UNLABELLED]]
