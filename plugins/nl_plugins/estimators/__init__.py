"""Ways to estimate T."""

from nlcore import Registration, hookimpl

NL_API_VERSION = 1


@hookimpl
def nl_estimators() -> list[Registration]:
    return [
        Registration("true", "The T that made the noise (an oracle)", f"{__name__}.true:TrueTransition"),
        Registration("fixed", "A T of your own, from a file", f"{__name__}.fixed:Fixed"),
        Registration("crossfit", "Fits T, or T(x), to held-out predictions", f"{__name__}.crossfit:Crossfit"),
        Registration("panel", "The T that an audit finds", f"{__name__}.panel:PanelEstimator"),
        Registration(
            "dynamics",
            "Counts T from the training passes' running mean",
            f"{__name__}.dynamics:DynamicsEstimator",
        ),
        Registration("anchor", "Predictions at each class's anchor point", f"{__name__}.anchor:Anchor"),
        Registration("dual-t", "Anchor points, times counted confusions", f"{__name__}.dual_t:DualT"),
        Registration("tv", "Learns T while pushing predictions apart", f"{__name__}.tv:TotalVariation"),
        Registration("volminnet", "Learns the T of least volume", f"{__name__}.volminnet:VolMinNet"),
        Registration("cycle", "Learns T and its reverse, kept consistent", f"{__name__}.cycle:Cycle"),
        Registration("hoc", "Fits T to how neighbours' labels agree", f"{__name__}.hoc:Hoc"),
        Registration(
            "confident-joint",
            "Counts confident, cross-validated predictions",
            f"{__name__}.confident_joint:ConfidentJoint",
        ),
        Registration(
            "ptd", "T(x) as a mix of parts, each with its own T", f"{__name__}.ptd:Ptd", aliases=("partt",)
        ),
        Registration(
            "bltm", "A network learns T(x) on distilled samples", f"{__name__}.bltm:Bltm", aliases=("tmdnn",)
        ),
        Registration("meidtm", "Learns a T(x) that is alike for neighbours", f"{__name__}.meidtm:Meidtm"),
        Registration(
            "kmeidtm", "MEIDTM with neighbours weighted by a kernel", f"{__name__}.meidtm:KernelMeidtm"
        ),
        Registration("revise", "Another estimator's T, plus a learned slack", f"{__name__}.revise:Revise"),
    ]


@hookimpl
def nl_defaults() -> dict[str, str]:
    return {
        "estimator": "crossfit",
        "estimator of one T": "confident-joint",
        "revision": "revise",
        "estimator of auto": "panel",
        "estimator of auto for a network": "dynamics",
    }
