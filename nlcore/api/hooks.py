"""How a package announces its plugins. Hooks only register; none runs in training."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Protocol

import attrs
import pluggy

API_VERSION = 2
ENTRY_POINT_GROUP = "nl.plugins"
HOOKS = {
    "estimator": "nl_estimators",
    "utilizer": "nl_utilizers",
    "strategy": "nl_strategies",
    "predictor": "nl_predictors",
    "member": "nl_members",
    "noise": "nl_noise_models",
    "backbone": "nl_backbones",
    "data": "nl_data_sources",
    "detector": "nl_detectors",
}
FILE_HOOKS = {"preset": "nl_presets", "bench": "nl_benches"}

hookimpl = pluggy.HookimplMarker("nl")
_hookspec = pluggy.HookspecMarker("nl")


@attrs.frozen
class Registration:
    """A plugin's name and where its class lives, so that listing it imports nothing.

    `target` is `"module:Class"`. An `open_ended` plugin is also asked, through its `accepts`,
    about names that nobody registered, such as a timm model or a path.
    """

    name: str = attrs.field(validator=attrs.validators.matches_re(r"[a-z0-9][a-z0-9_-]*"))
    summary: str
    target: str = attrs.field(validator=attrs.validators.matches_re(r"[\w.]+:\w+"))
    aliases: tuple[str, ...] = attrs.field(default=(), kw_only=True)
    open_ended: bool = attrs.field(default=False, kw_only=True)


class Specifications(Protocol):
    """The hooks. A package marks a function of one of these names with `@nlcore.hookimpl`."""

    @_hookspec
    def nl_estimators(self) -> Iterable[Registration]:
        """Subclasses of `Estimator`."""

    @_hookspec
    def nl_utilizers(self) -> Iterable[Registration]:
        """Subclasses of `Utilizer`."""

    @_hookspec
    def nl_strategies(self) -> Iterable[Registration]:
        """Subclasses of `Strategy`."""

    @_hookspec
    def nl_predictors(self) -> Iterable[Registration]:
        """Subclasses of `Predictor`."""

    @_hookspec
    def nl_members(self) -> Iterable[Registration]:
        """Subclasses of `Member`. Each joins the default ensemble, unless it takes an argument."""

    @_hookspec
    def nl_noise_models(self) -> Iterable[Registration]:
        """Subclasses of `NoiseModel`."""

    @_hookspec
    def nl_backbones(self) -> Iterable[Registration]:
        """Subclasses of `Backbone`."""

    @_hookspec
    def nl_data_sources(self) -> Iterable[Registration]:
        """Subclasses of `DataSource`."""

    @_hookspec
    def nl_detectors(self) -> Iterable[Registration]:
        """Subclasses of `Detector`."""

    @_hookspec
    def nl_input_kinds(self) -> Iterable[Registration]:
        """Subclasses of `InputKind`."""

    @_hookspec
    def nl_presets(self) -> Iterable[Path]:
        """TOML files for `--preset`, each named by its stem."""

    @_hookspec
    def nl_benches(self) -> Iterable[Path]:
        """TOML files for `nl bench`, each named by its stem."""

    @_hookspec
    def nl_defaults(self) -> Mapping[str, str]:
        """Which plugin plays a role where the user names none, as in `{"backbone for text": "mine"}`."""
