"""Ways to turn logits, noisy labels and T into a loss."""

from nlcore import Registration, hookimpl

NL_API_VERSION = 1


@hookimpl
def nl_utilizers() -> list[Registration]:
    return [
        Registration("ce", "Plain cross-entropy", f"{__name__}.ce:CrossEntropy"),
        Registration(
            "forward", "Cross-entropy of the predictions passed through T", f"{__name__}.forward:Forward"
        ),
        Registration(
            "posterior", "Trains towards each sample's posterior", f"{__name__}.posterior:Posterior"
        ),
        Registration("backward", "Losses corrected by the inverse of T", f"{__name__}.backward:Backward"),
        Registration(
            "reweight", "Weights each sample by p / (p @ T) at its label", f"{__name__}.reweight:Reweight"
        ),
        Registration("rent", "Resamples each batch by those weights", f"{__name__}.rent:Rent"),
        Registration("dws", "Dirichlet weights between reweight and rent", f"{__name__}.dws:Dws"),
        Registration("snl", "Cross-entropy with fresh Gaussian noise on each label", f"{__name__}.snl:Snl"),
        Registration("rw-eps", "Reweight plus the label noise of snl", f"{__name__}.rw_eps:RwEps"),
        Registration("gce", "Generalised cross-entropy", f"{__name__}.gce:Gce"),
        Registration("sce", "Cross-entropy plus its reverse", f"{__name__}.sce:Sce", aliases=("sl",)),
        Registration("apl", "Normalised plus reverse cross-entropy", f"{__name__}.apl:Apl"),
        Registration("dmi", "Determinant-based mutual information", f"{__name__}.dmi:Dmi"),
        Registration("peer", "Cross-entropy minus that of a random peer's label", f"{__name__}.peer:Peer"),
        Registration("elr", "Holds the network to its early predictions", f"{__name__}.elr:Elr"),
        Registration("sop", "Each sample's own parameters absorb a wrong label", f"{__name__}.sop:Sop"),
        Registration("cores", "Rewards confidence and sieves out doubted samples", f"{__name__}.cores:Cores"),
    ]


@hookimpl
def nl_defaults() -> dict[str, str]:
    return {
        "utilizer": "rent",
        "utilizer for an estimator": "forward",
        "plain utilizer": "ce",
        "utilizer of auto": "posterior",
    }
