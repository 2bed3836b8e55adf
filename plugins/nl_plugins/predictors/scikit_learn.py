from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from nl_plugins.named_classifier import named_classifier
from nlcore import Data, OutOfFold, Predictor, Task, UsageError, option, stratified_folds

_FOLDS = 5


@attrs.define
class Sklearn(Predictor):
    """Five folds of a scikit-learn classifier that gives probabilities, with its defaults.

    It also cross-validates the `model=` of `nlcore.audit` and `NoisyLabelClassifier`, on whatever inputs that takes.
    """

    argument = "classifier"

    classifier: str | None = option(None, "The name of its class.")
    model: Any = attrs.field(init=False, default=None)
    classes: Any = attrs.field(init=False, default=None)
    """The caller's own label values, by which the model's `class_weight` goes."""

    @classmethod
    def example_options(cls, folder: Path, data: Data) -> dict[str, object]:
        return {"classifier": "LogisticRegression"}

    def fit(self, features: Tensor, labels: Tensor, num_classes: int) -> Any:
        return named_classifier(self.classifier).fit(features.numpy(), labels.numpy())

    def predict(self, task: Task) -> OutOfFold:
        return super().predict(task) if self.model is None else self._of_own_model(task)

    def _of_own_model(self, task: Task) -> OutOfFold:
        from sklearn.base import clone
        from sklearn.utils import _safe_indexing as rows_of

        if not all(hasattr(self.model, name) for name in ("get_params", "fit", "predict_proba")):
            raise UsageError(
                f"The model {type(self.model).__name__} is no scikit-learn classifier with predict_proba. If it lacks "
                "only that, wrap it in sklearn.calibration.CalibratedClassifierCV."
            )
        labels, fold_of = task.labels, stratified_folds(task.labels, _FOLDS, task.groups)
        distinct = task.representatives == torch.arange(len(labels))
        prior = labels.bincount(minlength=task.num_classes) / len(labels)
        q, unlabelled = prior.repeat(len(labels), 1), []
        for fold in fold_of.unique():
            trained, held_out = np.flatnonzero((fold_of != fold) & distinct), np.flatnonzero(fold_of == fold)
            if len(labels[trained].unique()) < 2:
                continue
            fitted = clone(self.model).fit(
                rows_of(task.inputs, trained), self.classes[labels[trained].numpy()]
            )
            q[held_out] = self._probabilities(fitted, rows_of(task.inputs, held_out))
            if task.unlabelled is not None:
                unlabelled.append(self._probabilities(fitted, task.unlabelled))
        return OutOfFold(q.log(), unlabelled=torch.stack(unlabelled).mean(0).log() if unlabelled else None)

    def _probabilities(self, fitted: Any, inputs: Any) -> Tensor:
        """Of all classes, of which a fold may lack some."""
        positions = {value: index for index, value in enumerate(self.classes.tolist())}
        answers = torch.tensor(fitted.predict_proba(inputs)).float()
        q = torch.zeros(len(answers), len(positions))
        q[:, [positions[value] for value in np.asarray(fitted.classes_).tolist()]] = answers
        return q
