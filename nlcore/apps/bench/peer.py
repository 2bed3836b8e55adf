"""What a practitioner would do without nl: a scikit-learn classifier under cleanlab."""

import json
import time
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nlcore.api import UsageError
from nlcore.engine import Job, f1_of
from nlcore.runs import ErrorScores, from_probabilities
from nlcore.store import RunFolder

_MOST_FOR_TREES = 2000  # features times classes; beyond that they take many minutes, and lose


def fit_peer(
    inputs: NDArray[Any], labels: NDArray[Any], seed: int
) -> tuple[Any, NDArray[np.bool_], NDArray[Any]]:
    """The model that cross-validation prefers, fitted without the flagged samples; the flags; and its probabilities."""
    from cleanlab.filter import find_label_issues

    models = [make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))]
    if inputs.shape[1] * (labels.max() + 1) <= _MOST_FOR_TREES:
        models.append(HistGradientBoostingClassifier(random_state=seed))
    folds = StratifiedKFold(shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        held_out = [
            cross_val_predict(model, inputs, labels, cv=folds, method="predict_proba") for model in models
        ]
        best = int(np.argmax([(q.argmax(1) == labels).mean() for q in held_out]))
        flagged = find_label_issues(labels, held_out[best], n_jobs=1)
        return models[best].fit(inputs[~flagged], labels[~flagged]), flagged, held_out[best]


def require_cleanlab() -> None:
    if not find_spec("cleanlab"):
        raise UsageError("This bench's peer needs cleanlab. Run: pip install 'nlcore[benchmark]'")


def _file(checksum: int, seed: int) -> str:
    return f"peers/{checksum:08x}-seed{seed}.json"


def stored(out: Path, checksum: int, seed: int) -> dict[str, Any] | None:
    path = out / _file(checksum, seed)
    return dict(json.loads(path.read_text("utf-8"))) if path.exists() else None


def measure(job: Job, out: Path) -> None:
    """Once for all methods that see these inputs and labels. It also audits by the peer's probabilities."""
    checksum, splits, started = job.prepared.original.fingerprint(), job.splits, time.perf_counter()
    if stored(out, checksum, job.seed):
        return
    if not job.predictor.reads_inputs:
        raise UsageError("The peer reads features. Add freeze = true, or leave out cleanlab.")
    rows, train, test = job.predictor.rows, splits.data.train, splits.data.test
    labels, record = splits.labels[rows], dict[str, Any]()
    model, flagged, q = fit_peer(
        train.kind.batched(train.read(rows)).flatten(1).numpy(), labels.numpy(), job.seed
    )
    record["seconds"] = round(time.perf_counter() - started, 2)
    if test:
        guesses = model.predict(test.kind.batched(test.read(torch.arange(len(test)))).flatten(1).numpy())
        record["test_accuracy"] = float(
            (guesses == (test.labels if test.clean is None else test.clean).numpy()).mean()
        )
    if splits.truth:
        clean, error_scores = (
            splits.truth.right_labels[rows],
            ErrorScores.of_predictions(from_probabilities(torch.tensor(q).float(), labels), labels),
        )
        record["flag_f1"] = f1_of(torch.tensor(flagged), clean != labels)
        record["probs_noise_rate"] = float(error_scores.p_wrong.mean())
        record["probs_noise_left"] = float((error_scores.suggestions(labels) != clean).double().mean())
    RunFolder(out).write_text(_file(checksum, job.seed), json.dumps(record))
