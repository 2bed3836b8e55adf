"""scikit-learn's `class_weight` and `sample_weight`, for the classifier."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight

from nlcore.api import NO_LABEL, Samples

Weights = NDArray[np.float64] | None


def checked_weights(sample_weight: Any, count: int) -> Weights:
    if sample_weight is None:
        return None
    weights = np.array(np.asarray(sample_weight), np.float64)
    Samples(np.zeros((count, 1)), np.zeros(count, np.int64), weights=weights)  # refuses what are no weights
    return weights


def weights_for_run(
    class_weight: Any,
    weights: Weights,
    labels: NDArray[np.int64],
    classes: NDArray[Any],
    names: Sequence[Any],
) -> tuple[str | dict[Any, float] | None, Weights]:
    """The run's `class_weight`, by these `names`, and its samples' weights.

    Weights that follow the label alone are taken for the classes', with which any model can be delivered.
    """
    if weights is not None and np.ptp(weights) == 0:
        weights = None
    if isinstance(class_weight, str):
        return class_weight, weights
    by_class = compute_class_weight(class_weight and dict(class_weight), classes=classes, y=classes)
    if weights is not None:
        known, by_label = labels != NO_LABEL, np.ones(len(classes))
        by_label[labels[known]] = weights[known]
        if np.allclose(by_label[labels[known]], weights[known], atol=0):
            by_class, weights = by_class * by_label, None
    return (dict(zip(names, by_class, strict=True)) if np.ptp(by_class) else None), weights


def keywords_for_fit(
    model: Any, class_weight: Any, weights: Weights, targets: NDArray[Any]
) -> dict[str, Any]:
    """For a caller's own classifier, or the last step of its pipeline."""
    if weights is None and class_weight is None:
        return {}
    by_class = compute_sample_weight(
        dict(class_weight) if isinstance(class_weight, Mapping) else class_weight, targets
    )
    name = f"{model.steps[-1][0]}__sample_weight" if hasattr(model, "steps") else "sample_weight"
    return {name: by_class if weights is None else by_class * weights}
