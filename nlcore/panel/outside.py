"""p and T from another model's out-of-fold probabilities, which are of the noisy label: q = p @ T."""

from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn.functional import pad

from nlcore.api import UsageError
from nlcore.panel.noise_rate import identify_noise
from nlcore.panel.out_of_fold import OutOfFold
from nlcore.panel.sampling import distinct_samples, folds_of, groups_of, numbered
from nlcore.panel.stacking import fit_stacking

_FLOOR, _FOLDS = 1e-6, 5
_FEW_MISTAKES = 0.05
_MOST_DENSE = 2**26  # values


def read_outside(q: Tensor, labels: Tensor) -> OutOfFold:
    """ln p is a weighted sum of ln q and q. The second can undo the floor that noise puts under q, and overconfidence.

    The result is about the samples whose label is not -1, and has the others as `unlabelled`.
    """
    scores, known = torch.stack([q.clamp_min(_FLOOR).log() - (q.mean(0) + _FLOOR).log(), q]), labels >= 0
    scores, others, q, labels = scores[:, known], scores[:, ~known], q[known], labels[known]
    fit, classes = fit_stacking(scores, labels), q.shape[1]
    # Along the one score of two classes, any mixture agrees with q, so nothing would check it.
    linear_scores = scores[0] if classes > 2 else None
    found = identify_noise(scores, labels, fit, linear_scores, conservative=True)
    # Where T has little to add, its errors would only blur the model's own order.
    order = (
        q.gather(1, labels.unsqueeze(1)).squeeze(1) if fit.symmetric or found.rate < _FEW_MISTAKES else None
    )
    logits, sizes = found.stacking(scores).log_softmax(1), labels.bincount(minlength=classes)
    unlabelled = None if known.all() else found.stacking(others).log_softmax(1)
    return OutOfFold(
        logits, found.matrix, found.least_rate, sizes, guesses=q.argmax(1), order=order, unlabelled=unlabelled
    )


def read_unseen(logits: Tensor, labels: Tensor) -> OutOfFold:
    """For labels that a model's training had no part in. They set its temperature, and have a T of their own."""
    scores = logits.unsqueeze(0)
    found = identify_noise(scores, labels, fit_stacking(scores, labels), None, conservative=True)
    sizes = labels.bincount(minlength=logits.shape[1])
    return OutOfFold(found.stacking(scores).log_softmax(1), found.matrix, found.least_rate, sizes)


def inputs_and_model(inputs: Any, model: Any) -> tuple[Any, Any]:
    """Sparse inputs are made dense or, if those would be too large, get a model that reads them as they are."""
    if model is not None or not sparse.issparse(inputs):
        return inputs, model
    if inputs.shape[0] * inputs.shape[1] <= _MOST_DENSE:
        return inputs.astype(np.float32).toarray(), None
    from sklearn.linear_model import LogisticRegression  # scikit-learn is slow to import
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MaxAbsScaler

    return inputs, make_pipeline(MaxAbsScaler(), LogisticRegression(max_iter=300))


def read_model(model: Any, inputs: Any, labels: Tensor, classes: NDArray[Any], seed: int) -> OutOfFold:
    """Cross-validates a scikit-learn classifier, on any inputs that it takes.

    `labels` are positions in `classes`. The model gets the caller's own values, by which its `class_weight` goes.
    """
    from sklearn.base import clone
    from sklearn.utils import _safe_indexing as rows_of

    if not all(hasattr(model, name) for name in ("get_params", "fit", "predict_proba")):
        raise UsageError(
            f"The model {type(model).__name__} is no scikit-learn classifier with predict_proba. If it lacks only "
            "that, wrap it in sklearn.calibration.CalibratedClassifierCV."
        )
    inputs = inputs.tocsr() if sparse.issparse(inputs) else inputs
    if len(copies := _copies(inputs)) != len(labels):
        raise UsageError(
            f"There are {len(copies):,} inputs and {len(labels):,} labels. Give one label for each."
        )
    num_classes, positions = len(classes), {value: index for index, value in enumerate(classes.tolist())}
    known, others = (np.flatnonzero(chosen.numpy()) for chosen in (labels >= 0, labels < 0))
    unlabelled, labels = torch.zeros(len(others), num_classes), labels[known]
    groups, representatives = groups_of(None, labels, copies[known])
    folds, q = (
        folds_of(groups, labels, _FOLDS, torch.Generator().manual_seed(seed)),
        torch.zeros(len(labels), num_classes),
    )
    first = representatives == torch.arange(len(labels))
    for fold in folds.unique():
        trained, held = (np.flatnonzero(rows.numpy()) for rows in ((folds != fold) & first, folds == fold))
        if len(labels[trained].unique()) < 2:
            q[held] = labels.bincount(minlength=num_classes) / len(labels)
            unlabelled += q[held[0]]
            continue
        fitted = clone(model).fit(rows_of(inputs, known[trained]), classes[labels[trained].numpy()])
        learned = [positions[value] for value in np.asarray(fitted.classes_).tolist()]
        answers = torch.tensor(
            fitted.predict_proba(rows_of(inputs, np.concatenate([known[held], others])))
        ).float()
        q[held[:, None], learned] = answers[: len(held)]
        unlabelled[:, learned] += answers[len(held) :]
    # Copies would make chance look significant.
    distinct, places = representatives.unique(return_inverse=True)
    unlabelled /= len(folds.unique())
    out_of_fold = read_outside(
        torch.cat([q[distinct], unlabelled]), pad(labels[distinct], (0, len(others)), value=-1)
    )
    return attrs.evolve(out_of_fold.of_rows(places), sizes=distinct_samples(groups, labels, num_classes))


def _copies(inputs: Any) -> Tensor:
    keys: Any
    if sparse.issparse(inputs):
        parts = (np.split(each, inputs.indptr[1:-1]) for each in (inputs.indices, inputs.data))
        keys = (columns.tobytes() + values.tobytes() for columns, values in zip(*parts, strict=True))
    else:
        rows = inputs if isinstance(inputs, list) else np.asarray(inputs)
        numeric = not isinstance(rows, list) and rows.dtype != object
        keys = (
            row.tobytes() if numeric else repr(row.tolist() if isinstance(row, np.ndarray) else row)
            for row in rows
        )
    return numbered(keys)
