"""Boosted trees, for tables. They take no part in the rounds, and learn hard labels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nlcore.panel.terms import Forest

_FOLDS = 5
_MOST_COLUMNS, _MOST_CLASSES, _FEWEST_SAMPLES = 256, 32, 200
_FIRST_ROUNDS, _MOST_ROUNDS = 10, 320


class Trees(NamedTuple):
    scores: Tensor
    """(N, K), out of fold."""
    model: Forest
    """The mean of the folds' models."""


def boosted_trees(
    inputs: Tensor, labels: Tensor, folds: Tensor, helps: Callable[[Tensor, Tensor], bool]
) -> Trees | None:
    """None where trees do not apply, or where `helps` says no to the first fold's rows and scores."""
    classes, folds = int(labels.max()) + 1, folds % _FOLDS
    lonely = any(len(labels[folds != fold].unique()) < 2 for fold in range(_FOLDS))
    if inputs.shape[1] > _MOST_COLUMNS or classes > _MOST_CLASSES or len(labels) < _FEWEST_SAMPLES or lonely:
        return None
    scores, models = torch.zeros(len(labels), classes), list[tuple[Any, int]]()
    for fold in range(_FOLDS):
        held, model = folds == fold, _new_model(len(labels))
        trained = inputs[~held].numpy(), labels[~held].numpy()
        if models:
            model.set_params(max_iter=models[0][1]).fit(*trained)
        models.append(
            (model, model.max_iter if models else _best_rounds(model, trained, inputs[held], labels[held]))
        )
        scores[held] = forest(models[-1:], classes)(inputs[held])
        if not fold and not helps(held, scores[held]):
            return None
    return Trees(scores, forest(models, classes))


def _new_model(count: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

    leaves = min(31, max(4, round(count**0.5 / 6)))
    return HistGradientBoostingClassifier(
        learning_rate=0.15, max_leaf_nodes=leaves, l2_regularization=1, early_stopping=False, random_state=0
    )


def _best_rounds(model: Any, trained: tuple[Any, Any], inputs: Tensor, labels: Tensor) -> int:
    """Grows the model for as long as these held-out labels gain."""
    rounds, best = _FIRST_ROUNDS // 2, _FIRST_ROUNDS
    while best > 0.8 * rounds and rounds < _MOST_ROUNDS:
        rounds *= 2
        model.set_params(max_iter=rounds, warm_start=True).fit(*trained)
        own = labels.numpy()[:, None] == model.classes_
        best = 1 + int(np.argmax([np.log(q[own]).sum() for q in model.staged_predict_proba(inputs.numpy())]))
    return max(best, _FIRST_ROUNDS)


def forest(models: list[tuple[Any, int]], classes: int) -> Forest:
    """The mean logits of fitted `HistGradientBoostingClassifier`s, each after its first few rounds."""
    trees, targets, bias = [], [], torch.zeros(classes)
    for model, rounds in models:
        scored = model.classes_[-model.n_trees_per_iteration_ :]  # of two classes, only the second has trees
        start = torch.full((classes,), -10.0).index_fill_(0, torch.from_numpy(model.classes_), 0)
        start[scored] = torch.from_numpy(model._baseline_prediction).float().flatten()
        bias += start / len(models)
        trees += [tree.nodes for each in model._predictors[:rounds] for tree in each]
        targets += scored.tolist() * rounds
    sizes, nodes = np.array([len(tree) for tree in trees]), np.concatenate(trees)
    roots = sizes.cumsum() - sizes
    children = np.stack([nodes["left"], nodes["right"]], 1) + roots.repeat(sizes)[:, None]
    thresholds = nodes["num_threshold"].astype(np.float32)
    return Forest(
        roots=torch.tensor(roots),
        classes=torch.tensor(targets),
        columns=torch.tensor(nodes["feature_idx"].astype(np.int64)),
        # Rounded down, or a value just above a threshold would equal it.
        thresholds=torch.tensor(
            np.where(thresholds > nodes["num_threshold"], np.nextafter(thresholds, -np.inf), thresholds)
        ),
        children_of=torch.tensor(
            np.where(nodes["is_leaf"][:, None], np.arange(len(nodes))[:, None], children)
        ),
        values=torch.tensor(nodes["value"].astype(np.float32)) / len(models),
        bias=bias,
    )
