"""Turns what the caller named into the plugins to check."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs

from nlcore.api import HOOKS, Entry, Plugin, UsageError, discover, suggestion
from nlcore.config import build, options_of, refuse_unknown

Named = str | os.PathLike[str] | Plugin | type[Plugin]


@attrs.frozen(eq=False)
class Subject:
    kind: str
    name: str
    load: Callable[[], type[Any]]
    """Lazy, so that a class that fails to import is one failed check and stops no other plugin's."""
    options: Mapping[str, object]


def subjects_of(plugin: Named, options: Mapping[str, object]) -> list[Subject]:
    """One, unless plugins of several kinds share a name."""
    if isinstance(plugin, str | os.PathLike):
        text = os.fspath(plugin)
        subjects = [_registered(text, entry, argument, options) for entry, argument in _find(text)]
    else:
        subjects = [_unregistered(plugin, options)]
    for subject in subjects:
        if subject.options:  # the caller's mistakes are not the plugin's
            refuse_unknown(subject.name, subject.options, options_of(subject.load()))
            build(subject.load(), subject.name.partition(":")[0], subject.options)
    return subjects


def _find(text: str) -> list[tuple[Entry, str | None]]:
    registry, name = discover(), text.partition(":")[0]
    if named := registry.named(name):
        return [registry.find(kind, text) for kind in dict.fromkeys(entry.kind for entry in named)]
    entry, known = registry.accepting(text)
    if entry is None:
        what = "path that nl reads" if Path(text).suffix or os.sep in text else "plugin"
        own = " If it is yours, install it with: pip install -e FOLDER" if what == "plugin" else ""
        raise registry.missing(f"There is no {what} '{text}'. {suggestion(name, known)}{own}")
    return [(entry, text)]


def _registered(text: str, entry: Entry, argument: str | None, options: Mapping[str, object]) -> Subject:
    if argument is None:
        return Subject(entry.kind, entry.name, entry.load, options)
    if (option := entry.load().argument) is None:
        raise UsageError(f"The {entry.kind} {entry.name} takes nothing after a colon. Give it options.")
    return Subject(entry.kind, text, entry.load, {option: argument, **options})


def _unregistered(plugin: Plugin | type[Plugin], options: Mapping[str, object]) -> Subject:
    cls = plugin if isinstance(plugin, type) else type(plugin)
    if not (issubclass(cls, Plugin) and getattr(cls, "kind", None) in HOOKS):
        raise UsageError(f"{plugin!r} is no plugin. Give a name, or a subclass of an nlcore interface.")
    if plugin is not cls:
        values = {key: (getattr(plugin, key), field.default) for key, field in options_of(cls).items()}
        options = {**{key: value for key, (value, default) in values.items() if value != default}, **options}
    return Subject(cls.kind, cls.__name__, lambda: cls, options)
