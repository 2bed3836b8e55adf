"""What the user asked for, as layers of `section.option` values: a preset, a config file, flags, then `--set`."""

from collections.abc import Mapping
from enum import IntEnum
from pathlib import Path
from typing import Any

import attrs

from nlcore.api import UsageError
from nlcore.api.registry import discover
from nlcore.config.flags import FLAGS, Arguments, require_keywords
from nlcore.config.presets import Preset
from nlcore.io import read_toml
from nlcore.migrations.configs import upgrade_config

Layer = IntEnum("Layer", ["DEFAULT", "PRESET", "FILE", "FLAG", "SET"])


@attrs.frozen
class Setting:
    value: object
    layer: Layer


@attrs.frozen
class Request:
    sections: Mapping[str, Mapping[str, Setting]] = attrs.Factory(dict)
    plugin_flags: Mapping[str, Mapping[str, object]] = attrs.Factory(dict)
    """By kind: flags that set an option of whichever plugin is chosen."""
    preset: Preset = attrs.Factory(Preset)
    stored: bool = False
    """Whether the config file is one that a run wrote."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Request":
        require_keywords(arguments, Arguments)
        given = {name: value for name, value in arguments.items() if value is not None}
        preset = Preset.read(discover().file("preset", given["preset"])) if given.get("preset") else Preset()
        file, stored = read_config(Path(given["config"])) if given.get("config") else ({}, False)
        flags = {f"{FLAGS[name].section}.{name}": given[name] for name in given if FLAGS[name].section}
        kinds = {flag.kind for flag in FLAGS.values() if flag.kind}
        plugin_flags = {
            kind: {name: given[name] for name in given if FLAGS[name].kind == kind} for kind in kinds
        }
        request = cls({}, plugin_flags, preset, stored).offering(preset.settings, Layer.PRESET)
        request = request.offering(file, Layer.FILE).offering(flags, Layer.FLAG)
        return request.offering(given.get("set", {}), Layer.SET)

    def offering(self, settings: Mapping[str, object], layer: Layer) -> "Request":
        """With these settings too. Each holds unless a higher layer sets it."""
        sections = {section: dict(values) for section, values in self.sections.items()}
        for key, value in settings.items():
            section, _, name = key.strip().lower().rpartition(".")
            if not (section and name):
                raise UsageError(f"The setting '{key}' must be named SECTION.OPTION, such as train.lr.")
            values, name = sections.setdefault(section, {}), name.replace("-", "_")
            if name not in values or layer >= values[name].layer:
                values[name] = Setting(value, layer)
        return attrs.evolve(self, sections=sections)

    def without_inputs(self) -> "Request":
        """For a job that needs only the labels, if the data's source can spare itself the rest."""
        return attrs.evolve(self, plugin_flags={"data": {**self.plugin_flags["data"], "labels_only": True}})

    def setting(self, section: str, name: str) -> Setting | None:
        return self.sections.get(section, {}).get(name)

    def named(self, name: str, section: str = "run") -> Setting | None:
        """The setting, unless it is `none`."""
        setting = self.setting(section, name)
        unnamed = setting is None or (isinstance(setting.value, str) and setting.value.lower() == "none")
        return None if unnamed else setting

    def values(self, section: str) -> dict[str, object]:
        return {name: setting.value for name, setting in self.sections.get(section, {}).items()}

    def flags_for(self, kind: str) -> dict[str, object]:
        size = self.named("image_size", "data") if kind in ("data", "backbone") else None
        return {**self.plugin_flags.get(kind, {}), **({"image_size": size.value} if size else {})}


def read_config(path: Path) -> tuple[dict[str, object], bool]:
    """Its settings by `section.option`, and whether a run wrote it."""
    tables, version = read_toml(path)
    if version:
        upgrade_config(tables, version)
    for key, table in tables.items():
        if not isinstance(table, dict):
            section = (FLAGS[key].section if key in FLAGS else None) or "run"
            raise UsageError(f"In {path}, '{key}' stands outside any table. Put it under [{section}].")
    settings = {f"{section}.{name}": table[name] for section, table in tables.items() for name in table}
    return settings, version is not None
