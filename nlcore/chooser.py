"""Turns the names in a request into plugin instances with their options."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from torch import nn
from torch.utils.data import Dataset

from nlcore.adapters import Arrays, Module
from nlcore.data import Data
from nlcore.errors import UsageError, suggestion
from nlcore.options import build, options_of, storable
from nlcore.plugin import Plugin
from nlcore.registry import discover
from nlcore.request import FILE, FLAG, Given, Request
from nlcore.settings import SECTIONS

_UNREGISTERED = "python-"
_HINTS = ("image_size", "labels_only")
"""Flags that a plugin may do without."""


class Chooser:
    def __init__(self, request: Request) -> None:
        self._request = request
        self.chosen: list[tuple[str, Plugin]] = []

    def choose(self, interface: Any, default: str) -> Any:
        flags = self._request.plugin_flags.get(interface.kind, {})
        return self.create(interface, self._request.named(interface.kind) or Given(default, -1), flags)

    def create(
        self, interface: Any, named: Given, flags: Mapping[str, object], inner: Plugin | None = None
    ) -> Any:
        name, cls, values = _identify(interface, named)
        fields = options_of(cls)
        for flag, value in flags.items():
            if flag in fields:
                values[flag] = Given(value, FLAG)
            elif flag not in _HINTS and value is not False:
                raise UsageError(
                    f"--{flag.replace('_', '-')} does not apply to the {cls.kind} {name}. Leave it out."
                )
        for section in self._sections_of(name):
            for key, given in self._request.sections[section].items():
                if key in fields and given.layer >= values.get(key, given).layer:
                    values[key] = given
        options = {key: given.value for key, given in values.items()}
        for key, field in fields.items():
            if field.metadata.get("part"):
                part = values.get(key, Given(field.default, -1))
                if part.value == name:
                    raise UsageError(f"{name}.{key} cannot be {name} itself. Name another {cls.kind}.")
                options[key] = inner or self.create(interface, part, {})
        plugin = build(cls, name, options)
        if isinstance(plugin, Arrays):
            plugin.data = named.value if isinstance(named.value, Data) else Data.from_datasets(named.value)
        elif isinstance(plugin, Module) and isinstance(named.value, nn.Module):
            plugin.module = named.value
        self.chosen.append((name, plugin))
        return plugin

    def _sections_of(self, name: str) -> list[str]:
        return [
            section
            for section in self._request.sections
            if section == name or any(entry.name == name for entry in discover().named(section))
        ]

    def refuse_unused_sections(self, still_to_choose: str | None = None) -> None:
        known: dict[str, list[str]] = {}
        for name, plugin in self.chosen:
            for section in self._sections_of(name):
                known.setdefault(section, []).extend(options_of(type(plugin)))
        for section, values in self._request.sections.items():
            installed = bool(discover().named(section)) or section.startswith(_UNREGISTERED)
            if section in known:
                refuse_unknown(section, values, known[section])
            elif still_to_choose and discover().named(section, still_to_choose):
                continue
            elif section in SECTIONS or (installed and all(given.layer <= FILE for given in values.values())):
                continue  # a flag may swap out a plugin that the config file has options for
            elif installed:
                raise UsageError(
                    f"{section}.{next(iter(values))} would be ignored, since this run does not use {section}. "
                    "Choose that plugin, or leave the setting out."
                )
            else:
                names = [*SECTIONS, *(name for name, _ in self.chosen)]
                raise UsageError(f"There is no plugin or section '{section}'. {suggestion(section, names)}")

    def label(self, plugin: Plugin) -> str:
        """The text that would choose this plugin."""
        name = next(name for name, chosen in self.chosen if chosen is plugin)
        argument = getattr(plugin, plugin.argument) if plugin.argument else None
        return name if argument is None else f"{name}:{storable(argument)}"

    def options(self, plugin: Plugin) -> dict[str, object]:
        values = {key: getattr(plugin, key) for key in options_of(type(plugin)) if key != plugin.argument}
        return {
            key: self.label(value) if isinstance(value, Plugin) else storable(value)
            for key, value in values.items()
        }


def _identify(interface: Any, named: Given) -> tuple[str, type[Any], dict[str, Given]]:
    """A choice's name and class, and the options that it sets by itself."""
    choice = named.value
    if isinstance(choice, Data | Dataset) and interface.kind == "data":
        choice = Arrays()
    elif isinstance(choice, nn.Module) and interface.kind == "backbone":
        choice = Module()
    elif isinstance(choice, os.PathLike):
        choice = Path(choice).expanduser().absolute()  # so that a folder named like a data set is the folder
    if isinstance(choice, interface):
        cls = type(choice)
        target = f"{cls.__module__}:{cls.__qualname__}"
        names = [entry.name for entry in discover().entries if entry.registration.target == target]
        values = {key: Given(getattr(choice, key), FLAG) for key in options_of(cls)}
        return names[0] if names else _UNREGISTERED + cls.__name__.lower(), cls, values
    if isinstance(choice, bool):  # TOML's unquoted true, for the estimator of that name
        choice = str(choice)
    if not isinstance(choice, str | os.PathLike):
        raise UsageError(
            f"The {interface.kind} must be a name or an nlcore.{interface.__name__}, not {choice!r}."
        )
    if isinstance(choice, str) and choice.startswith(_UNREGISTERED) and named.layer == FILE:
        raise UsageError(
            f"The {interface.kind} '{choice}' was an object in a Python program. "
            f"Pass it again from Python, as {interface.kind}=..."
        )
    entry, argument = discover().find(interface.kind, os.fspath(choice))
    cls = entry.load()
    if argument is None:
        return entry.name, cls, {}
    if cls.argument is None:
        raise UsageError(
            f"The {interface.kind} {entry.name} takes nothing after a colon. Use --set for options."
        )
    return entry.name, cls, {cls.argument: Given(argument, named.layer)}


def refuse_unknown(section: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(f"{section} has no option '{name}'. {suggestion(name, known)}")
