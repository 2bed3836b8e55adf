"""Kinds of input. Inputs that declare none are taken for one of these three."""

from nlcore import Registration, hookimpl

NL_API_VERSION = 1


@hookimpl
def nl_input_kinds() -> list[Registration]:
    return [
        Registration("features", "Rows of numbers", f"{__name__}.features:Features"),
        Registration("images", "Pictures", f"{__name__}.images:Images"),
        Registration("text", "Texts", f"{__name__}.text:Text"),
    ]
