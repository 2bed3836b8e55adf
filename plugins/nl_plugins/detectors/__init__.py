"""Faults of the data other than wrong labels."""

from nlcore import Registration, hookimpl

NL_API_VERSION = 1


@hookimpl
def nl_detectors() -> list[Registration]:
    return [
        Registration("blanks", "Plain pictures, empty texts and rows", f"{__name__}.blanks:Blanks"),
        Registration("duplicates", "Copies, and test samples that leak", f"{__name__}.duplicates:Duplicates"),
        Registration("outliers", "Samples of no class", f"{__name__}.outliers:Outliers"),
    ]


@hookimpl
def nl_defaults() -> dict[str, str]:
    return {
        "scaling for detectors": "nl_plugins.maths.scaling:fitted_scaling",
        "search for copies": f"{__name__}.copies:copies_and_groups",
    }
