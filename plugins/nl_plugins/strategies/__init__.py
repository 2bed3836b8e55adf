"""Which networks train on which samples."""

from nlcore import Registration, hookimpl

NL_API_VERSION = 1


@hookimpl
def nl_strategies() -> list[Registration]:
    return [
        Registration("standard", "One network on every sample", f"{__name__}.standard:Standard"),
        Registration(
            "co-teaching",
            "Two networks train on each other's small losses",
            f"{__name__}.co_teaching:CoTeaching",
        ),
    ]
