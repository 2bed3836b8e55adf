"""Groups and folds. A copy in another fold would vouch for its own label."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import torch
from scipy.sparse import coo_matrix  # coo_array keeps 64-bit indices, which SciPy 1.11 cannot search
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from nlcore.api.errors import UsageError
from nlcore.api.fitted import FittedModel
from nlcore.api.sklearn_model import SklearnModel, log_probabilities

_MOST_CHANCE_COPIES = 10  # more equal rows, with labels of their own, are a common value of a few features
_SAME_LABELS = 0.98  # the share of copies that repeat their label too, if rows were simply repeated
_FEW_DISTINCT = 50  # so few different inputs are all the values that there are
_ROWS_COMPARED, _ROWS_COUNTED, _CHANCE = 20, 2000, 0.01


def stratified_folds(labels: Tensor, count: int, groups: Tensor | None = None) -> Tensor:
    """(N,): each sample's fold, drawn from torch's global generator. Every label is spread evenly.

    Args:
        labels: (N,) classes.
        count: How many folds.
        groups: (N,) numbers. Samples that share one share a fold.

    Example:
        held_out = stratified_folds(labels, 5) == 0
    """
    if groups is None:
        groups = torch.arange(len(labels), device=labels.device)
    distinct, group_of = groups.unique(return_inverse=True)
    label_of = torch.zeros_like(distinct).scatter_reduce(0, group_of, labels, "amax")
    shuffled = torch.randperm(len(distinct), device=labels.device)
    folds: Tensor = shuffled[label_of[shuffled].argsort(stable=True)].argsort() % count
    return folds[group_of]


def numbered(keys: Iterable[Hashable]) -> Tensor:
    """A number for each key, which equal keys share."""
    numbers: dict[Hashable, int] = {}
    return torch.tensor([numbers.setdefault(key, len(numbers)) for key in keys])


def groups_of(
    copies: Tensor, labels: Tensor, read: Callable[[Tensor], Tensor] | None
) -> tuple[Tensor, Tensor]:
    """Each sample's group, which stays in one fold, and the sample that represents it in training.

    Copies that nearly always repeat their label too are one sample, so the first represents them. Other copies were
    labelled apart: each represents itself, and they share a group unless they are many. `read` gives rows' features.
    """
    rows, copies = torch.arange(len(labels)), copies.unique(return_inverse=True)[1]
    originals = _first_of(copies)
    repeated = originals != rows
    if repeated.any() and (labels == labels[originals])[repeated].float().mean() >= _SAME_LABELS:
        distinct = rows[~repeated][:_ROWS_COUNTED]
        if not (len(distinct) < _FEW_DISTINCT if read is None else _equal_by_chance(read(distinct))):
            return copies, _first_of(copies * (labels.max() + 1) + labels)
    return torch.where(copies.bincount()[copies] <= _MOST_CHANCE_COPIES, originals, rows), rows


def merged_groups(groups: Tensor, others: Tensor | None) -> Tensor:
    """Samples share a number if a chain of either kind of group links them."""
    if others is None:
        return groups
    first, second = (each.unique(return_inverse=True)[1].numpy() for each in (groups, others))
    size = first.max() + second.max() + 2
    links = coo_matrix((np.ones(len(first)), (first, first.max() + 1 + second)), (size, size))
    return torch.from_numpy(connected_components(links, directed=False)[1][first]).long()


def independent_rows(labels: Tensor, groups: Tensor | None) -> Tensor:
    """The rows whose labels are evidence of their own. A group with one label throughout was labelled once."""
    rows = torch.arange(len(labels))
    if groups is None:
        return rows
    firsts = _first_of(groups)
    has_several_labels = torch.isin(groups, groups[labels != labels[firsts]])
    return rows[has_several_labels | (firsts == rows)]


def _first_of(keys: Tensor) -> Tensor:
    distinct, keys = keys.unique(return_inverse=True)
    rows = torch.arange(len(keys))
    return torch.zeros_like(distinct).scatter_reduce(0, keys, rows, "amin", include_self=False)[keys]


def _equal_by_chance(distinct: Tensor) -> bool:
    """Whether a new row, with each value drawn from its column, might well equal one of these."""
    matches = torch.stack([(distinct == row).float().mean(0) for row in distinct[:_ROWS_COMPARED]]).mean(0)
    return bool(len(distinct) * matches.double().prod() > _CHANCE)


def cross_validated(
    fit: Callable[[Tensor, Tensor, int], Any],
    features: Tensor,
    labels: Tensor,
    num_classes: int,
    fold_of: Tensor,
) -> tuple[Tensor, FittedModel]:
    """Each sample's scores from a fit to the other folds, and a fit to all. `fit` is a plugin's."""
    scores = torch.zeros(len(labels), num_classes)
    for fold in fold_of.unique():
        held_out = fold_of == fold
        if len(labels[~held_out].unique()) < 2:  # nothing to tell apart
            continue
        fitted = _checked(fit(features[~held_out], labels[~held_out], num_classes))
        scores[held_out] = _scores(fitted, features[held_out], num_classes)
    fitted = _checked(fit(features, labels, num_classes))
    return scores, fitted if isinstance(fitted, FittedModel) else SklearnModel.of(fitted, num_classes)


def _checked(fitted: Any) -> Any:
    if isinstance(fitted, FittedModel):
        return fitted.eval()
    if not (hasattr(fitted, "predict_proba") and hasattr(fitted, "classes_")):
        raise UsageError(
            f"fit gave a {type(fitted).__name__}. It must give an nlcore.FittedModel, or a fitted scikit-learn "
            "classifier that has predict_proba."
        )
    return fitted


@torch.no_grad()
def _scores(fitted: Any, features: Tensor, num_classes: int) -> Tensor:
    if not isinstance(fitted, FittedModel):
        return log_probabilities(fitted, features, num_classes)
    scores = fitted(features)
    if scores.shape != (len(features), num_classes):
        raise UsageError(
            f"{type(fitted).__name__} gives scores of the shape {tuple(scores.shape)} for {len(features)} samples in "
            f"{num_classes} classes. Give one for each sample and class."
        )
    return scores
