"""Predictions that do not come from nl's own models: given probabilities, or a caller's scikit-learn model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from nlcore.api import NO_LABEL, Task, UsageError, groups_of, merged_groups, numbered
from nlcore.config import built_predictor
from nlcore.engine import Predictions, predict_out_of_fold

_MOST_DENSE = 2**26  # values


def from_probabilities(q: Tensor, labels: Tensor, reviewed: Tensor | None = None) -> Predictions:
    """`q` is another model's, out of fold. The result is about the samples whose label is not -1."""
    known = labels != NO_LABEL
    task = Task(
        inputs=q[known],
        labels=labels[known],
        num_classes=q.shape[1],
        unlabelled=None if known.all() else q[~known],
        reviewed=None if reviewed is None else reviewed[known],
    )
    return predict_out_of_fold(built_predictor("predictor for probabilities"), task, 0)


def from_model(
    model: Any,
    inputs: Any,
    labels: Tensor,
    classes: NDArray[Any],
    seed: int,
    reviewed: Tensor | None = None,
    given_groups: Tensor | None = None,
) -> Predictions:
    """Likewise, from a classifier on any inputs that it takes. `labels` are positions in `classes`."""
    from sklearn.utils import _safe_indexing as rows_of

    inputs = inputs.tocsr() if sparse.issparse(inputs) else inputs
    copies = _copies(inputs)
    if len(copies) != len(labels):
        raise UsageError(
            f"There are {len(copies):,} inputs and {len(labels):,} labels. Give one label for each."
        )
    known = labels != NO_LABEL
    groups, representatives = groups_of(copies[known], labels[known], None)
    task = Task(
        inputs=inputs if known.all() else rows_of(inputs, np.flatnonzero(known)),
        labels=labels[known],
        num_classes=len(classes),
        groups=merged_groups(groups, None if given_groups is None else given_groups[known]),
        representatives=representatives,
        unlabelled=None if known.all() else rows_of(inputs, np.flatnonzero(~known)),
        reviewed=None if reviewed is None else reviewed[known],
    )
    predictor: Any = built_predictor("predictor for a caller's model")
    predictor.model, predictor.classes = model, classes
    return predict_out_of_fold(predictor, task, seed)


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


def _copies(inputs: Any) -> Tensor:
    if sparse.issparse(inputs):
        parts = (np.split(each, inputs.indptr[1:-1]) for each in (inputs.indices, inputs.data))
        return numbered(columns.tobytes() + values.tobytes() for columns, values in zip(*parts, strict=True))
    rows = inputs if isinstance(inputs, list) else np.asarray(inputs)
    if not isinstance(rows, list) and rows.dtype != object:
        return numbered(row.tobytes() for row in rows)
    return numbered(repr(row.tolist() if isinstance(row, np.ndarray) else row) for row in rows)
