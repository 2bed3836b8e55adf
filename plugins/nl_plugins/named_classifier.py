"""A scikit-learn classifier by its class's name."""

from typing import Any

from nlcore import UsageError, suggestion


def named_classifier(name: str | None) -> Any:
    """With its defaults, and a fixed seed."""
    from sklearn.utils import all_estimators  # it imports all of scikit-learn

    known = dict(all_estimators("classifier"))
    if name not in known:
        raise UsageError(
            f"Name a classifier of scikit-learn, as in sklearn:ExtraTreesClassifier. {suggestion(str(name), known)}"
        )
    try:
        classifier = known[name]()
    except TypeError:
        raise UsageError(f"{name} needs arguments. Build it in a plugin's `fit`.") from None
    if not hasattr(classifier, "predict_proba"):
        raise UsageError(f"{name} gives no probabilities. Name a classifier that has predict_proba.")
    return classifier.set_params(random_state=0) if "random_state" in classifier.get_params() else classifier
