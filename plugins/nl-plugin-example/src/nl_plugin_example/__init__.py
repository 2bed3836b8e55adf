"""Registers the plugins. Every nl command imports this module, so it imports no torch."""

from nlcore import Registration, hookimpl

NL_API_VERSION = 1


@hookimpl
def nl_estimators() -> list[Registration]:
    return [Registration("example-counts", "Counts predictions against labels", f"{__name__}.counts:Counts")]


@hookimpl
def nl_utilizers() -> list[Registration]:
    summary = "Mixes each label with the network's running prediction"
    return [Registration("example-bootstrap", summary, f"{__name__}.bootstrap:Bootstrap")]
