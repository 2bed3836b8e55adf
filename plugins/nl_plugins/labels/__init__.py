"""Evidence beyond one noisy label: several annotators' answers, and reviews."""

from nlcore import hookimpl

NL_API_VERSION = 2


@hookimpl
def nl_defaults() -> dict[str, str]:
    return {
        "annotator model": f"{__name__}.annotators:pool",
        "learning from reviews": f"{__name__}.reviews:recalibrated_posterior",
    }
