from typing import Any

import attrs
import numpy as np
import torch
from attrs.validators import ge
from torch import Tensor
from torch.nn.functional import one_hot

from nl_plugins.ensemble.model import in_chunks
from nlcore import FittedModel, Folds, Member, option

_MOST_COLUMNS, _MOST_CLASSES = 256, 32  # the time grows with their product, and embeddings gain nothing
_FEWEST_SAMPLES = 200  # a leaf takes 20
_FIRST_ITERATIONS = 10


class Forest(FittedModel):
    """The nodes of all trees in one list. A leaf is its own child, and each tree adds to one class's score."""

    roots: Tensor
    classes: Tensor
    columns: Tensor
    thresholds: Tensor
    children_of: Tensor
    values: Tensor
    bias: Tensor

    @property
    def training_values(self) -> str:
        splits = int((self.children_of[:, 0] != self.children_of[:, 1]).sum())
        return f"{splits:,} thresholds of boosted trees, each at or between a feature's training values"

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([self._scores(part) for part in in_chunks(inputs, max(1, 2**20 // len(self.roots)))])

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__(**tensors)
        self._depth, nodes = 0, self.roots
        while len(nodes := self.children_of[nodes[self.children_of[nodes, 0] != nodes]].flatten()):
            self._depth += 1

    def _scores(self, inputs: Tensor) -> Tensor:
        nodes = self.roots.expand(inputs.shape[0], -1)
        for _ in range(self._depth):
            right = inputs.gather(1, self.columns[nodes]) > self.thresholds[nodes]
            nodes = self.children_of.flatten()[2 * nodes + right]
        return self.bias + self.values[nodes] @ one_hot(self.classes, len(self.bias)).to(self.values.dtype)


@attrs.define
class Trees(Member):
    """scikit-learn's boosted trees, for 200 or more samples, up to 256 columns and up to 32 classes.

    The first fold's held-out labels choose the number of iterations. The model is the mean of the folds' models.
    Beside a text encoder's features, they read only the table's other columns.
    """

    reads_raw = True

    most_iterations: int = option(320, "Of the boosting.", ge(_FIRST_ITERATIONS))

    def cross_validate(self, folds: Folds) -> tuple[Tensor, FittedModel] | None:
        inputs, labels, classes = folds.inputs, folds.labels, folds.num_classes
        first = 0
        if folds.table_columns and inputs.shape[1] > _MOST_COLUMNS:
            first = inputs.shape[1] - folds.table_columns
            inputs = inputs[:, first:]
        masks = [folds.fold_of == fold for fold in folds.fold_of.unique()]
        if inputs.shape[1] > _MOST_COLUMNS or classes > _MOST_CLASSES or len(labels) < _FEWEST_SAMPLES:
            return None
        if any(len(labels[~held_out].unique()) < 2 for held_out in masks):
            return None
        scores, models, iterations = torch.zeros(len(labels), classes), list[Any](), 0
        for held_out in masks:
            model, trained = _new_model(len(labels)), (inputs[~held_out].numpy(), labels[~held_out].numpy())
            if models:
                model.set_params(max_iter=iterations).fit(*trained)
            else:
                iterations = self._best_iterations(model, trained, inputs[held_out], labels[held_out])
            scores[held_out] = forest([model], iterations, classes)(inputs[held_out])
            if not models and not folds.helps(held_out, scores[held_out]):
                return None
            models.append(model)
        return scores, forest(models, iterations, classes, first)

    def _best_iterations(self, model: Any, trained: tuple[Any, Any], inputs: Tensor, labels: Tensor) -> int:
        """Doubles the model's length for as long as the best one, by these labels' likelihood, lies near its end."""
        length, best = _FIRST_ITERATIONS // 2, _FIRST_ITERATIONS
        while best > 0.8 * length and length < self.most_iterations:
            length = min(2 * length, self.most_iterations)
            model.set_params(max_iter=length, warm_start=True).fit(*trained)
            own = labels.numpy()[:, None] == model.classes_
            stages = model.staged_predict_proba(inputs.numpy())
            best = 1 + int(np.argmax([np.log(q[own]).sum() for q in stages]))
        return max(best, _FIRST_ITERATIONS)


def _new_model(count: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

    leaves = min(31, max(4, round(count**0.5 / 6)))
    return HistGradientBoostingClassifier(
        learning_rate=0.15, max_leaf_nodes=leaves, l2_regularization=1, early_stopping=False, random_state=0
    )


def forest(models: list[Any], iterations: int, classes: int, first_column: int = 0) -> Forest:
    """The mean logits of fitted `HistGradientBoostingClassifier`s, each after its first iterations."""
    trees, targets, bias = [], [], torch.zeros(classes)
    for model in models:
        scored = model.classes_[-model.n_trees_per_iteration_ :]  # of two classes, only the second has trees
        start = torch.full((classes,), -10.0).index_fill_(0, torch.from_numpy(model.classes_), 0)
        start[scored] = torch.from_numpy(model._baseline_prediction).float().flatten()
        bias += start / len(models)
        trees += [tree.nodes for each in model._predictors[:iterations] for tree in each]
        targets += scored.tolist() * iterations
    sizes, nodes = np.array([len(tree) for tree in trees]), np.concatenate(trees)
    roots = sizes.cumsum() - sizes
    children = np.stack([nodes["left"], nodes["right"]], 1) + roots.repeat(sizes)[:, None]
    thresholds = nodes["num_threshold"].astype(np.float32)
    return Forest(
        roots=torch.tensor(roots),
        classes=torch.tensor(targets),
        columns=torch.tensor(nodes["feature_idx"].astype(np.int64) + first_column),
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
