"""A fitted scikit-learn classifier as a `FittedModel`. skops stores it, without pickle."""

from typing import Any

import torch
from torch import Tensor

from nlcore.api.errors import UsageError
from nlcore.api.fitted import FittedModel

_FLOOR = 1e-6  # keeps the logarithm of a class without a vote finite
_TRUSTED = (
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
)
"""The parts of scikit-learn's classifiers that skops opens only if they are named."""


def log_probabilities(classifier: Any, features: Tensor, num_classes: int) -> Tensor:
    """(B, K), also where the classifier has seen only some of the classes."""
    seen = torch.as_tensor(classifier.classes_).long()
    p = torch.zeros(len(features), num_classes, dtype=features.dtype)
    p[:, seen] = torch.as_tensor(classifier.predict_proba(features.float().cpu().numpy())).to(p.dtype)
    return (p + _FLOOR).log().to(features.device)


class SklearnModel(FittedModel):
    stored: Tensor
    """The bytes of a skops file."""
    num_classes: Tensor

    def __init__(self, **parts: Tensor) -> None:
        import skops.io  # it imports all of scikit-learn

        super().__init__(**parts)
        content = self.stored.numpy().tobytes()
        if unknown := set(skops.io.get_untrusted_types(data=content)) - set(_TRUSTED):
            raise UsageError(
                f"This classifier holds a {min(unknown)}, which nl does not store or open, as that could run any "
                "code. Use scikit-learn's own classes, or put its weights in an nlcore.FittedModel."
            )
        self._classifier = skops.io.loads(content, trusted=list(_TRUSTED))

    @classmethod
    def of(cls, classifier: Any, num_classes: int) -> "SklearnModel":
        import skops.io

        stored = torch.frombuffer(bytearray(skops.io.dumps(classifier)), dtype=torch.uint8)
        return cls(stored=stored, num_classes=torch.tensor(num_classes))

    def forward(self, features: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            raise UsageError(f"it holds scikit-learn's {type(self._classifier).__name__}")
        return log_probabilities(self._classifier, features, int(self.num_classes))
