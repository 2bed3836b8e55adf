"""Which samples the ensemble learns from."""

import attrs
import torch
from torch import Tensor

from nl_plugins.maths.ranks import ranks_within
from nlcore import FittedModel, Folds, Task, fits_whole

MOST_SCORES = 2**23  # samples times classes: each member holds that many for every chain
_FEWEST_THAT_PAY = 40  # of a class in a subsample; with fewer, a member adds little to one that has seen all
_FEWEST_FOR_A_CLASS = 10  # so that each fold has some
_MOST_UNLABELLED = 20_000  # bounds the neighbour search of self-training
_LEAST_UNLABELLED_SHARE = 0.1  # of the labelled samples; fewer would add nothing


@attrs.frozen(eq=False)
class Subsample:
    """What the members see of a task."""

    rows: Tensor
    present: Tensor
    """The classes that have a sample. `folds` numbers only these."""
    scaling: FittedModel
    folds: Folds


def subsample_pays(count: int, num_classes: int) -> bool:
    """Whether the members that hold their samples' scores can hold all, or enough of each class."""
    return fits_whole(count, num_classes) or MOST_SCORES // num_classes**2 >= _FEWEST_THAT_PAY


def subsample(task: Task, most: int) -> Tensor:
    """Rows in random order: about `most` of the representatives, with some of every label, and whole groups."""
    rows, labels, groups = task.representatives.unique(), task.labels, task.groups
    rows, sizes = rows[torch.randperm(len(rows))], labels[rows].bincount()
    share = min(most, MOST_SCORES // int(sizes.count_nonzero())) / len(rows)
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
