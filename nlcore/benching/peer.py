"""What a practitioner would do without nl: a scikit-learn classifier under cleanlab."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

_MOST_FOR_TREES = 2000  # features times classes; beyond that they take many minutes, and lose


def fit_peer(inputs: NDArray[Any], labels: NDArray[Any], seed: int) -> tuple[Any, NDArray[np.bool_], NDArray[Any]]:
    """The model that cross-validation prefers, fitted without the flagged samples; the flags; and its probabilities."""
    from cleanlab.filter import find_label_issues

    models = [make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))]
    if inputs.shape[1] * (labels.max() + 1) <= _MOST_FOR_TREES:
        models.append(HistGradientBoostingClassifier(random_state=seed))
    folds = StratifiedKFold(shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        held_out = [cross_val_predict(model, inputs, labels, cv=folds, method="predict_proba") for model in models]
        best = int(np.argmax([(q.argmax(1) == labels).mean() for q in held_out]))
        flagged = find_label_issues(labels, held_out[best], n_jobs=1)
        return models[best].fit(inputs[~flagged], labels[~flagged]), flagged, held_out[best]
