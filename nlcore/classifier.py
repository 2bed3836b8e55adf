"""nl as a scikit-learn classifier."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from nlcore.api import Backbone, Data, Estimator, Samples, Strategy, Utilizer
from nlcore.runs import run

_BATCH = 8192


class NoisyLabelClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns from features whose labels are partly wrong.

    The parameters are those of `nlcore.run`, with `settings` for `set` and `random_state` for `seed`.

    Attributes:
        classes_, model_: The classes, and the torch model.
        transition_: T, if the method estimates it, as the default does.
        p_wrong_: With T, the chance that each label in `y` is wrong.

    Example:
        NoisyLabelClassifier().fit(features, labels).predict(new_features)
    """

    def __init__(
        self,
        *,
        estimator: str | Estimator | None = None,
        utilizer: str | Utilizer | None = None,
        strategy: str | Strategy | None = None,
        backbone: str | Backbone | torch.nn.Module | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        lr: float | None = None,
        settings: Mapping[str, object] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.estimator = estimator
        self.utilizer = utilizer
        self.strategy = strategy
        self.backbone = backbone
        self.epochs = epochs
        self.batch_size = batch_size
        self.lr = lr
        self.settings = settings
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        features, y = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        arguments = self.get_params(deep=False)
        seed = arguments.pop("random_state")
        arguments["seed"] = (
            seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31)
        )
        arguments["set"] = arguments.pop("settings")
        result = run(data=Data(Samples(features, labels), self.classes_), **arguments)
        # In float64, a sample's answer does not depend on the rest of its batch.
        self.model_ = result.model.double()
        self.transition_ = None if result.transition is None else result.transition.double().numpy()
        self.p_wrong_ = result.issues and result.issues["p_wrong"][result.issues["id"].astype(int).argsort()]
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The probabilities of the clean classes."""
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float32, order="C", reset=False)
        parts = (
            features[start : start + _BATCH].astype(np.float64) for start in range(0, len(features), _BATCH)
        )
        with torch.no_grad():
            return torch.cat([self.model_(torch.from_numpy(part)).softmax(1) for part in parts]).numpy()

    def predict(self, X: Any) -> NDArray[Any]:
        positions = self.predict_proba(X).argmax(1)
        labels: NDArray[Any] = self.classes_[positions]
        return labels
