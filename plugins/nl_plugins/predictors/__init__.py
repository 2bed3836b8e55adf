"""Out-of-fold predictors other than the ensemble, and the split of their predictions into p and T."""

from nlcore import Registration, hookimpl

NL_API_VERSION = 2


@hookimpl
def nl_predictors() -> list[Registration]:
    return [
        Registration("k-fold", "A network trains in each fold of an audit", f"{__name__}.k_fold:KFold"),
        Registration(
            "dynamics", "One training's running mean, in an audit", f"{__name__}.dynamics:DynamicsPredictor"
        ),
        Registration(
            "sklearn", "A scikit-learn classifier, as sklearn:CLASS", f"{__name__}.scikit_learn:Sklearn"
        ),
        Registration("given-probs", "Another model's probabilities", f"{__name__}.given_probs:GivenProbs"),
    ]


@hookimpl
def nl_defaults() -> dict[str, str]:
    return {
        "predictor that trains networks": "k-fold",
        "predictor of auto from scratch": "dynamics",
        "predictor for a caller's model": "sklearn",
        "predictor for probabilities": "given-probs",
        "split into p and T": f"{__name__}.splitting:split",
    }
