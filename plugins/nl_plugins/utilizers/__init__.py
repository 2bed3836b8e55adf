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
        Registration("backward", "Losses corrected by the inverse of T", f"{__name__}.backward:Backward"),
        Registration(
            "reweight", "Weights each sample by p / (p @ T) at its label", f"{__name__}.reweight:Reweight"
        ),
        Registration("rent", "Resamples each batch by those weights", f"{__name__}.rent:Rent"),
        Registration("dws", "Dirichlet weights between reweight and rent", f"{__name__}.dws:Dws"),
    ]
