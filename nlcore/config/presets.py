"""A paper's protocol, as a config file with conditions."""

from collections.abc import Collection
from pathlib import Path

import attrs

from nlcore.io import flat, read_toml


@attrs.frozen
class Preset:
    settings: dict[str, object] = attrs.Factory(dict)
    when: dict[str, dict[str, object]] = attrs.Factory(dict)
    """By plugins, such as `cifar100 + symmetric:0.5`: settings for the runs that use them all."""
    method: dict[str, object] = attrs.Factory(dict)
    """The paper's own, by kind, for a run that names none."""
    differences: list[str] = attrs.Factory(list)
    """From the protocol that it stands for."""
    unpublished: dict[str, object] = attrs.Factory(dict)
    """By setting: a note for the runs in which neither `when` nor the user sets it."""

    @classmethod
    def read(cls, path: Path) -> "Preset":
        tables, _ = read_toml(path)
        tables.pop("about", None)
        when = {plugins: flat(table) for plugins, table in tables.pop("when", {}).items()}
        method, differences = tables.pop("method", {}), tables.pop("differences", [])
        unpublished = flat(tables.pop("unpublished", {}))
        return cls({"run.as_published": True} | flat(tables), when, method, differences, unpublished)

    def settings_when(self, used: Collection[str]) -> dict[str, object]:
        """For a run with plugins of these names and labels. A later table wins."""
        return {
            key: value
            for plugins, settings in self.when.items()
            if all(plugin.strip() in used for plugin in plugins.split("+"))
            for key, value in settings.items()
        }
