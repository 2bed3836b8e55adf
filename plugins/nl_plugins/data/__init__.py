"""Names and paths to samples."""

from nlcore import Registration, hookimpl

NL_API_VERSION = 1


@hookimpl
def nl_data_sources() -> list[Registration]:
    return [
        Registration("digits", "1,797 handwritten digits of 8 x 8; no download", f"{__name__}.digits:Digits"),
    ]
