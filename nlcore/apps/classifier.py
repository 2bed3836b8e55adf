"""nl as a scikit-learn classifier."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import (
    _safe_indexing,
    assert_all_finite,
    check_random_state,
    column_or_1d,
    get_tags,
    indexable,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from nlcore.api import (
    NO_LABEL,
    Answers,
    Backbone,
    Data,
    Estimator,
    Predictor,
    Samples,
    Strategy,
    UsageError,
    Utilizer,
    names_none,
)
from nlcore.apps.sklearn_weights import Weights, checked_weights, keywords_for_fit, weights_for_run
from nlcore.config import as_list_if_column, is_frame
from nlcore.engine import Observer
from nlcore.io import columns_of
from nlcore.runs import (
    ErrorScores,
    diagnostics,
    from_model,
    group_numbers,
    inputs_and_model,
    is_mixed,
    joined,
    predicted,
    run,
)

_BATCH = 8192


def _is_read_by_nl(inputs: Any) -> bool:
    """Texts, and frames with more than plain numbers."""
    listed = isinstance(inputs, list) or getattr(inputs, "ndim", 0) == 1
    return is_mixed(inputs) or (listed and isinstance(next(iter(inputs), None), str))


def _seed_from(random_state: Any) -> int:
    is_seed = isinstance(random_state, int | np.integer)
    return int(random_state if is_seed else check_random_state(random_state).randint(2**31))


def _without_roles(inputs: Any) -> Any:
    """In a file, `id` and `split` name and divide the rows. Here every row is a sample, in the caller's order."""
    if not is_frame(inputs):
        return inputs
    columns = columns_of(inputs).items()
    return pa.table(
        {name: each.cells for name, each in columns if name.strip().casefold() not in ("id", "split")}
    )


class NoisyLabelClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns from features whose labels are partly wrong.

    The parameters are those of `nlcore.run`, with `settings` for `set` and `random_state` for `seed`. Inputs
    may be sparse, a list of texts, or a DataFrame with categories, dates and blanks.

    With a scikit-learn classifier as `model`, that is cross-validated in place of nl's own
    models, on any inputs that it takes, and is then fitted to the samples that were not flagged.

    Attributes:
        classes_, model_: The classes, and the torch model or the fitted copy of `model`.
        transition_: T, if the method estimates it, as the default does.
        p_wrong_: With T or a predictor, the chance that each label in `y` is wrong.

    Example:
        NoisyLabelClassifier().fit(features, labels).predict(new_features)
    """

    p_wrong_: Any
    _saved: Any
    _medians: NDArray[np.float32] | None

    def __init__(
        self,
        *,
        model: Any = None,
        estimator: str | Estimator | None = None,
        utilizer: str | Utilizer | None = None,
        strategy: str | Strategy | None = None,
        predictor: str | Predictor | None = None,
        backbone: str | Backbone | torch.nn.Module | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        lr: float | None = None,
        unlabelled: str | int | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        settings: Mapping[str, object] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.model = model
        self.estimator = estimator
        self.utilizer = utilizer
        self.strategy = strategy
        self.predictor = predictor
        self.backbone = backbone
        self.epochs = epochs
        self.batch_size = batch_size
        self.lr = lr
        self.unlabelled = unlabelled
        self.class_weight = class_weight
        self.settings = settings
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if self.model is not None:
            tags.input_tags = get_tags(self.model).input_tags
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Samples that share one of `groups`, as a patient's rows do, stay in one fold.

        A `sample_weight` of 0 leaves a sample out. Weights that differ within a label make a network the model.
        """
        self._saved = self._medians = None
        X, y = as_list_if_column(X), as_list_if_column(y)
        read_by_nl, from_frame = self.model is None and _is_read_by_nl(X), is_frame(X)
        if self.model is None and not read_by_nl:
            X, y = validate_data(self, X, y, dtype=np.float32, accept_sparse="csr")
        else:  # whatever reads the inputs checks them
            X, y = indexable(*validate_data(self, X, y, skip_check_array=True))
        weights, kept = checked_weights(sample_weight, len(y)), np.arange(len(y))
        groups = None if groups is None else group_numbers(groups, len(y))
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            X, y, weights = _safe_indexing(X, kept), _safe_indexing(y, kept), weights[kept]
            groups = None if groups is None else groups[kept]
        self._fit(X, self._encode(y), weights, groups, read_by_nl, from_frame)
        if self.p_wrong_ is not None and sample_weight is not None:
            self.p_wrong_ = np.bincount(kept, self.p_wrong_, len(np.asarray(sample_weight)))
        return self

    def _fit(
        self,
        X: Any,
        labels: NDArray[np.int64],
        weights: Weights,
        groups: torch.Tensor | None,
        read_by_nl: bool,
        from_frame: bool,
    ) -> None:
        flags = self.get_params(deep=False)
        features, model = inputs_and_model(X, flags.pop("model"))
        seed = _seed_from(flags.pop("random_state"))
        del flags["unlabelled"], flags["class_weight"]
        if model is not None:
            if named := [name for name, value in flags.items() if value is not None]:
                reason = "With a model" if self.model is not None else "On sparse inputs this large"
                raise UsageError(f"{reason} no network trains, so {named[0]} would be ignored. Leave it out.")
            self._fit_own(model, features, torch.from_numpy(labels), weights, groups, seed)
            return
        flags["set"] = flags.pop("settings")
        names = [*range(len(self.classes_))] if read_by_nl else [*self.classes_]
        flags["class_weight"], weights = weights_for_run(
            self.class_weight, weights, labels, self.classes_, names
        )
        if read_by_nl:
            # An index is no feature, also where it has a name.
            features = features.reset_index(drop=True) if hasattr(features, "reset_index") else features
            arguments, _ = joined(_without_roles(features), labels, NO_LABEL, groups, weights)
            result = run(**arguments, unlabelled=NO_LABEL, seed=seed, **flags)
            self.model_, self._saved = result.model, result._saved
        else:
            data = Data.from_answers(
                Samples(features, labels, groups=groups, weights=weights),
                Answers.wide(labels),
                [*self.classes_],
            )
            result = run(
                data=data, unlabelled=None if self.unlabelled is None else "none", seed=seed, **flags
            )
            # In float64, a sample's answer does not depend on the rest of its batch.
            self.model_ = result.model.double()
            self._medians = np.median(features, 0) if from_frame else None
        self.transition_ = None if result.transition is None else result.transition.double().numpy()
        self.p_wrong_ = None
        if result.issues and "wrong_left" in result.record:
            self.p_wrong_ = np.zeros(len(labels))
            self.p_wrong_[result.issues["id"].astype(int)] = result.issues["p_wrong"]

    def _encode(self, y: Any) -> NDArray[np.int64]:
        """Sets `classes_`, and gives each label's position among them, or -1 for none."""
        given = column_or_1d(y, warn=True)
        assert_all_finite(given, input_name="y")
        check_classification_targets(given)
        no_label = self.unlabelled
        known = np.array(
            [no_label is None or not names_none(str(label), str(no_label)) for label in given], bool
        )
        self.classes_, labels = np.unique(given[known]), np.full(len(given), NO_LABEL)
        if len(self.classes_) < 2:
            raise UsageError(
                f"The {known.sum()} sample(s) with a label have {len(self.classes_)} class(es), and not more than one "
                "class. A classifier needs at least two."
            )
        labels[known] = np.searchsorted(self.classes_, given[known])
        return labels

    def _fit_own(
        self,
        model: Any,
        inputs: Any,
        labels: torch.Tensor,
        weights: Weights,
        groups: torch.Tensor | None,
        seed: int,
    ) -> None:
        predictions = from_model(model, inputs, labels, self.classes_, seed, given_groups=groups)
        known, p_wrong = np.flatnonzero(labels.numpy() != NO_LABEL), np.zeros(len(labels))
        labels = labels[known]
        error_scores = ErrorScores.of_predictions(predictions, labels)
        p_wrong[known] = error_scores.p_wrong.numpy()
        names = [*map(str, self.classes_)]
        warnings = diagnostics.about_labels(predictions, error_scores, labels, names)
        for warning in (*warnings, *diagnostics.about_small_classes(predictions, names)):
            Observer().warned(warning)
        # A class that would lose every sample keeps them, or the model would not know it.
        kept = np.flatnonzero(~error_scores.flagged | ~torch.isin(labels, labels[~error_scores.flagged]))
        targets = self.classes_[labels[kept].numpy()]
        keywords = keywords_for_fit(
            model, self.class_weight, None if weights is None else weights[known[kept]], targets
        )
        self.model_ = clone(model).fit(_safe_indexing(inputs, known[kept]), targets, **keywords)
        self.transition_, self.p_wrong_ = predictions.out_of_fold.matrix.double().numpy(), p_wrong

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The probabilities of the clean classes."""
        check_is_fitted(self)
        X = as_list_if_column(X)
        if not isinstance(self.model_, torch.nn.Module):
            return np.asarray(self.model_.predict_proba(X), np.float64)
        if self._saved:
            found = predicted(self._saved, {"data": _without_roles(X)}, Observer())
            return found.probabilities.astype(np.float64)
        # A frame may have blanks, whether or not the rows that were fitted had any.
        fills = is_frame(X) and self._medians is not None
        features = validate_data(
            self, X, dtype=np.float32, order="C", accept_sparse="csr", reset=False,
            ensure_all_finite="allow-nan" if fills else True,
        )  # fmt: skip
        if fills:
            features = np.nan_to_num(features) + np.isnan(features) * self._medians
        size = max(1, min(_BATCH, 2**24 // features.shape[1]))
        parts = (
            features[start : start + size].astype(np.float64) for start in range(0, features.shape[0], size)
        )
        dense = (torch.from_numpy(part.toarray() if issparse(part) else part) for part in parts)
        with torch.no_grad():
            return torch.cat([self.model_(part).softmax(1) for part in dense]).numpy()

    def predict(self, X: Any) -> NDArray[Any]:
        positions = self.predict_proba(X).argmax(1)
        labels: NDArray[Any] = self.classes_[positions]
        return labels
