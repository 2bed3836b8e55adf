"""The panel: a stacked ensemble that gives out-of-fold p and a T. docs/ensemble.md has its equations."""

from nlcore import Registration, hookimpl

NL_API_VERSION = 2


@hookimpl
def nl_predictors() -> list[Registration]:
    return [
        Registration("panel", "A stacked ensemble, which also finds T", f"{__name__}.panel:StackedEnsemble"),
        Registration("clusters", "A cheap panel that follows the clusters", f"{__name__}.clusters:Clusters"),
    ]


@hookimpl
def nl_members() -> list[Registration]:
    members = f"{__name__}.members"
    return [
        Registration("lda", "Linear discriminant analysis", f"{members}.linear:Lda"),
        Registration("logistic", "Logistic regression", f"{members}.logistic:Logistic"),
        Registration("kernel-ridge", "Kernel ridge regression", f"{members}.kernel_ridge:KernelRidge"),
        Registration("neighbours", "Votes of the nearest neighbours", f"{members}.neighbours:Neighbours"),
        Registration(
            "self-training", "Learns from unlabelled samples too", f"{members}.self_training:SelfTraining"
        ),
        Registration("trees", "Boosted trees, for tables", f"{members}.trees:Trees"),
        Registration(
            "sklearn", "A scikit-learn classifier, as sklearn:CLASS", f"{members}.scikit_learn:Sklearn"
        ),
    ]


@hookimpl
def nl_defaults() -> dict[str, str]:
    return {"predictor": "panel", "predictor for cross_fit": "clusters"}
