"""Turns a name or an object in a request into a plugin with its options."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import attrs
from torch import nn
from torch.utils.data import Dataset

from nlcore.api import Data, Plugin, Predictor, UsageError, suggestion
from nlcore.api.registry import discover
from nlcore.config.objects import Arrays, Module, is_frame, is_hf_dataset
from nlcore.config.request import Layer, Request, Setting
from nlcore.config.settings import SECTIONS, Run
from nlcore.config.values import as_tuple, build, options_of, refuse_unknown, storable

_UNREGISTERED = "python-"
_CHOSEN_LATE = ("backbone", "predictor", "member")
_HINTS = ("image_size", "labels_only")
"""Flags that a plugin may do without."""


@attrs.frozen(eq=False)
class Chosen:
    name: str
    plugin: Any
    parts: Mapping[str, Sequence["Chosen"]]
    """By option. Only one that is declared with `parts` has several."""
    given: Collection[str]
    """The options that the request set."""

    @property
    def label(self) -> str:
        """The text that would choose this plugin."""
        argument = getattr(self.plugin, self.plugin.argument) if self.plugin.argument else None
        return self.name if argument is None else f"{self.name}:{storable(argument)}"

    @property
    def section(self) -> str:
        return self.plugin.options_section or self.name

    def options(self) -> dict[str, object]:
        """As `config.toml` holds them."""
        stored: dict[str, object] = {}
        for key, field in options_of(type(self.plugin)).items():
            if key in self.parts:
                labels = [part.label for part in self.parts[key]]
                stored[key] = labels if field.metadata.get("many") else labels[0]
            elif key != self.plugin.argument:
                stored[key] = storable(getattr(self.plugin, key))
        return stored

    def with_options(self, changes: Mapping[str, object]) -> "Chosen":
        cls = type(self.plugin)
        values = {key: getattr(self.plugin, key) for key in options_of(cls)} | dict(changes)
        return attrs.evolve(self, plugin=build(cls, self.section, values)) if changes else self

    def with_parts(self) -> Iterator["Chosen"]:
        for part in chain(*self.parts.values()):
            yield from part.with_parts()
        yield self


def choose_plugin(request: Request, interface: Any, role: str = "") -> Chosen:
    """The plugin of this kind that the request names, or else the default for that role."""
    named = request.named(interface.kind) or Setting(discover().default(role), Layer.DEFAULT)
    return build_plugin(request, interface, named, request.flags_for(interface.kind))


def build_plugin(
    request: Request,
    interface: Any,
    named: Setting,
    flags: Mapping[str, object],
    inner: Chosen | None = None,
) -> Chosen:
    """`inner` is its part, if that is built already."""
    name, cls, values = _identify(interface, named)
    fields = options_of(cls)
    for flag, value in flags.items():
        if flag in fields:
            values[flag] = Setting(value, Layer.FLAG)
        elif flag not in _HINTS and value is not False:
            raise UsageError(
                f"--{flag.replace('_', '-')} does not apply to the {cls.kind} {name}. Leave it out."
            )
    for section in _sections_of(request, name, cls):
        for key, setting in request.sections[section].items():
            if key in fields and setting.layer >= values.get(key, setting).layer:
                values[key] = setting
    options, parts = {key: setting.value for key, setting in values.items()}, {}
    stored = request.stored and any(setting.layer == Layer.FILE for setting in (named, *values.values()))
    for key, field in fields.items():
        if stored and field.metadata.get("formerly", attrs.NOTHING) is not attrs.NOTHING:
            options.setdefault(key, field.metadata["formerly"])
        if field.metadata.get("part"):
            part = values.get(key, Setting(options.get(key, field.default), Layer.DEFAULT))
            part_interface = field.metadata["kind"] or interface
            if field.metadata.get("many"):
                parts[key] = _several(request, part_interface, part)
                options[key] = {each.label: each.plugin for each in parts[key]}
                continue
            if part.value == name and part_interface is interface:
                raise UsageError(f"{name}.{key} cannot be {name} itself. Name another {cls.kind}.")
            if part.value == field.default and _is_unfilled_role(field.default):
                raise discover().missing(f"No plugin is the default {part.value}. Name one in {name}.{key}.")
            parts[key] = [inner or build_plugin(request, part_interface, _by_role(part), {})]
            options[key] = parts[key][0].plugin
    plugin = build(cls, cls.options_section or name, options)
    if published := _published(request, plugin, values):
        plugin = build(cls, cls.options_section or name, options | published)
    if isinstance(plugin, Arrays):
        plugin.data = named.value if isinstance(named.value, Data) else Data.from_datasets(named.value)
    elif isinstance(plugin, Module) and isinstance(named.value, nn.Module):
        plugin.module = named.value
    elif is_frame(named.value) or is_hf_dataset(named.value):
        plugin.frame = named.value
    return Chosen(name, plugin, parts, frozenset(values))


def _published(request: Request, plugin: Plugin, given: Mapping[str, Setting]) -> dict[str, object]:
    """What `--as-published` sets. It yields to any option that was asked for."""
    flag = request.setting("run", "as_published")
    if not (flag and build(Run, "run", {"as_published": flag.value}).as_published):
        return {}
    if request.stored and flag.layer > Layer.FILE:  # a run's config lists every default too
        given = {key: setting for key, setting in given.items() if setting.layer != Layer.FILE}
    return {key: value for key, value in plugin.published().items() if key not in given}


def built_predictor(named: object) -> Any:
    """From a role, a name or an instance, with no request to set its options."""
    return build_plugin(Request(), Predictor, _by_role(Setting(named, Layer.DEFAULT)), {}).plugin


def _is_unfilled_role(default: object) -> bool:
    """A plugin's name has no space."""
    return " " in str(default) and not discover().has_default(str(default))


def _by_role(named: Setting) -> Setting:
    return (
        attrs.evolve(named, value=discover().default(named.value)) if isinstance(named.value, str) else named
    )


def _several(request: Request, interface: Any, named: Setting) -> list[Chosen]:
    wanted: list[object] = []
    for each in named.value.values() if isinstance(named.value, Mapping) else as_tuple(named.value):
        wanted += _all_installed(interface.kind) if each == "all" else [each]
    built = (build_plugin(request, interface, Setting(each, named.layer), {}) for each in wanted)
    return [*{each.label: each for each in built}.values()]


def _all_installed(kind: str) -> Iterator[str]:
    for entry in discover().entries:
        with suppress(UsageError):  # a broken plugin is fatal only when chosen by name
            if entry.kind == kind and entry.load().argument is None:
                yield entry.name


def _sections_of(request: Request, name: str, cls: type[Plugin]) -> list[str]:
    aliases = (each for entry in discover().named(name) for each in entry.registration.aliases)
    spellings = {name, cls.options_section, *aliases}
    return [section for section in request.sections if section in spellings]


def refuse_unused_sections(
    request: Request, chosen: Collection[Chosen], *, still_open: Collection[str] | None = None
) -> None:
    """Before the data is read, the backbone, the predictor and the plugins of `still_open` may yet be chosen."""
    known: dict[str, list[str]] = {}
    for each in chosen:
        for section in _sections_of(request, each.name, type(each.plugin)):
            known.setdefault(section, []).extend(options_of(type(each.plugin)))
    for section, values in request.sections.items():
        installed = bool(discover().named(section)) or section.startswith(_UNREGISTERED)
        # A flag may swap out a plugin that the config file has options for.
        swapped_out = installed and all(setting.layer <= Layer.FILE for setting in values.values())
        may_be_chosen = still_open is not None and any(
            entry.kind in _CHOSEN_LATE or entry.name in still_open for entry in discover().named(section)
        )
        if section in known:
            refuse_unknown(section, values, known[section])
        elif section in ("run", *SECTIONS) or swapped_out or may_be_chosen:
            continue
        elif installed:
            raise UsageError(
                f"{section}.{next(iter(values))} would be ignored, since this run does not use {section}. "
                "Choose that plugin, or leave the setting out."
            )
        else:
            names = ["run", *SECTIONS, *(entry.name for entry in discover().entries)]
            raise UsageError(f"There is no plugin or section '{section}'. {suggestion(section, names)}")


def _identify(interface: Any, named: Setting) -> tuple[str, type[Any], dict[str, Setting]]:
    """A choice's name and class, and the options that it sets by itself."""
    choice = named.value
    if is_hf_dataset(choice) and interface.kind == "data":
        choice = discover().default("data for Hugging Face datasets")
    elif isinstance(choice, Data | Dataset) and interface.kind == "data":
        choice = Arrays()
    elif isinstance(choice, nn.Module) and interface.kind == "backbone":
        choice = Module()
    elif is_frame(choice) and interface.kind == "data":
        choice = discover().default("data for frames")
    elif isinstance(choice, os.PathLike):
        choice = Path(choice).expanduser().absolute()  # so that a folder named like a data set is the folder
    if isinstance(choice, interface):
        cls = type(choice)
        target = f"{cls.__module__}:{cls.__qualname__}"
        names = [entry.name for entry in discover().entries if entry.registration.target == target]
        values = {key: Setting(getattr(choice, key), Layer.FLAG) for key in options_of(cls)}
        return names[0] if names else _UNREGISTERED + cls.__name__.lower(), cls, values
    if isinstance(choice, bool):  # TOML's unquoted true, for the estimator of that name
        choice = str(choice)
    if not isinstance(choice, str | os.PathLike):
        raise UsageError(
            f"The {interface.kind} must be a name or an nlcore.{interface.__name__}, not {choice!r}."
        )
    if isinstance(choice, str) and choice.startswith(_UNREGISTERED) and named.layer == Layer.FILE:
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
    return entry.name, cls, {cls.argument: Setting(argument, named.layer)}
