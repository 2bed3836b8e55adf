"""Finds installed plugins, and turns a name into a class. Listing them imports no torch."""

import os
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import attrs
import pluggy

from nlcore.api.errors import UsageError, suggestion
from nlcore.api.hooks import API_VERSION, ENTRY_POINT_GROUP, FILE_HOOKS, HOOKS, Registration, Specifications
from nlcore.api.unreadable import unreadable_file

DISABLE = "NL_DISABLE_PLUGINS"
"""A variable that lists entry points or packages to leave out, with commas between."""


@attrs.frozen
class Entry:
    kind: str
    package: str
    registration: Registration

    @property
    def name(self) -> str:
        return self.registration.name

    def load(self) -> type[Any]:
        where = f"The {self.kind} '{self.name}' of {self.package}"
        try:
            cls: type[Any] = resolve_name(self.registration.target)
        except (Exception, SystemExit) as error:
            raise UsageError(
                f"{where} is broken ({type(error).__name__}: {error}). Repair or reinstall that package."
            ) from error
        if self.kind != "input" and not (isinstance(cls, type) and getattr(cls, "kind", None) == self.kind):
            raise UsageError(f"{where} does not subclass nlcore's {self.kind} interface.")
        return cls


@attrs.frozen
class Shipped:
    """A preset or a bench."""

    kind: str
    package: str
    path: Path


@attrs.frozen
class Default:
    role: str
    package: str
    name: str


@attrs.frozen
class Broken:
    package: str
    entry_point: str
    reason: str


@attrs.frozen
class Registry:
    entries: tuple[Entry, ...]
    broken: tuple[Broken, ...]
    files: tuple[Shipped, ...]
    input_kinds: tuple[Entry, ...]
    defaults: tuple[Default, ...]
    packages: frozenset[str]
    """The top-level modules of all entry points."""
    disabled: tuple[str, ...]

    def default(self, role: str) -> str:
        """The plugin that plays this role. What is no role is taken for a plugin's own name.

        An outside package's choice replaces nl's own.
        """
        offered = [default for default in self.defaults if default.role == role]
        matches = [default for default in offered if default.package != "nlcore"] or offered
        if len({default.name for default in matches}) > 1:
            packages = " and ".join(default.package for default in matches)
            raise UsageError(f"{packages} each set the default {role}. Uninstall one, or name what you want.")
        return matches[0].name if matches else role

    def has_default(self, role: str) -> bool:
        return any(default.role == role for default in self.defaults)

    def function(self, role: str) -> Any:
        """For a role that a `"module:function"` plays."""
        if not self.has_default(role):
            raise self.missing(f"No installed plugin offers the {role}.")
        return resolve_name(self.default(role))

    def file(self, kind: str, name: str) -> Path:
        of_kind = [file for file in self.files if file.kind == kind]
        matches = [file for file in of_kind if file.path.stem == name.strip().lower()]
        if len(matches) > 1:
            packages = " and ".join(file.package for file in matches)
            raise UsageError(f"{packages} each ship the {kind} '{name}'. Uninstall or rename one.")
        if not matches:
            names = (file.path.stem for file in of_kind)
            raise self.missing(f"There is no {kind} '{name}'. {suggestion(name, names)}")
        return matches[0].path

    def named(self, name: str, kind: str | None = None) -> list[Entry]:
        name = name.strip().lower()
        return [
            entry
            for entry in self.entries
            if kind in (None, entry.kind) and name in (entry.name, *entry.registration.aliases)
        ]

    def find(self, kind: str, text: str) -> tuple[Entry, str | None]:
        """The plugin that `NAME` or `NAME:ARGUMENT` means, and the argument."""
        name, colon, argument = text.partition(":")
        matches = self.named(name, kind)
        if len(matches) > 1:
            packages = " and ".join(entry.package for entry in matches)
            raise UsageError(f"{packages} each register the {kind} '{name}'. Uninstall or rename one.")
        if matches:
            return matches[0], argument if colon else None
        entry, known = self.accepting(text, kind)
        if entry is None:
            raise self._unknown(kind, text, known)
        return entry, text

    def accepting(self, text: str, kind: str | None = None) -> tuple[Entry | None, list[str]]:
        """The open-ended plugin that takes this text, if one does, and the names to suggest if none does."""
        entries = [entry for entry in self.entries if kind in (None, entry.kind)]
        known = [entry.name for entry in entries]
        for entry in entries:
            if entry.registration.open_ended:
                try:
                    cls = entry.load()
                except UsageError:
                    continue  # a broken plugin is fatal only when chosen by name
                if cls.accepts(text):
                    return entry, known
                known += cls.known_names()
        return None, known

    def _unknown(self, kind: str, text: str, known: Iterable[str]) -> UsageError:
        name = text.partition(":")[0]
        message = f"There is no {kind} '{text}'. {suggestion(name, known)}"
        if kind == "data" and os.path.isfile(path := Path(text).expanduser()):  # noqa: PTH113, as it may be too long
            message = unreadable_file(path)
        elif kind == "data":
            message = f"'{text}' is no data set's name and no path that nl reads. {suggestion(name, known)}"
        elif others := self.named(name):
            use = "as a member of an ensemble" if others[0].kind == "member" else f"for --{others[0].kind}"
            message = f"There is no {kind} '{text}', but there is one of that name {use}."
        return self.missing(message)

    def missing(self, message: str) -> UsageError:
        for broken in self.broken:
            message += f" It may belong to {broken.package}, which failed to load ({broken.reason})."
        if self.disabled:
            message += f" {DISABLE} switches off {', '.join(self.disabled)}."
        return UsageError(message)


def _offered(entry_point: metadata.EntryPoint, package: str) -> list[Entry | Shipped | Default]:
    module = entry_point.load()
    needed = getattr(module, "NL_API_VERSION", 1)
    if needed > API_VERSION:
        raise UsageError(f"it needs plugin API {needed} and this nlcore offers {API_VERSION}; upgrade nlcore")
    # A manager each: pluggy's own loader stops at the first broken plugin and drops repeated names.
    manager = pluggy.PluginManager("nl")
    manager.add_hookspecs(Specifications)
    manager.register(module)
    manager.check_pending()
    entries = [
        Entry(kind, package, registration)
        for kind, hook in (HOOKS | {"input": "nl_input_kinds"}).items()
        for registrations in getattr(manager.hook, hook)()
        for registration in registrations
    ]
    if not all(isinstance(entry.registration, Registration) for entry in entries):
        raise TypeError("a hook must return a list of nlcore.Registration")
    files = [
        Shipped(kind, package, Path(path))
        for kind, hook in FILE_HOOKS.items()
        for paths in getattr(manager.hook, hook)()
        for path in sorted(paths)
    ]
    defaults = [
        Default(role, package, name) for roles in manager.hook.nl_defaults() for role, name in roles.items()
    ]
    return [*entries, *files, *defaults]


@cache
def discover() -> Registry:
    offered, broken, modules, disabled = [], [], set(), []
    unwanted = {name.strip() for name in os.environ.get(DISABLE, "").split(",")}
    for entry_point in metadata.entry_points(group=ENTRY_POINT_GROUP):
        package = entry_point.dist.name if entry_point.dist else entry_point.module
        modules.add(entry_point.module.partition(".")[0])
        if unwanted & {entry_point.name, package}:
            disabled.append(entry_point.name)
            continue
        try:
            offered += _offered(entry_point, package)
        except (Exception, SystemExit) as error:
            broken.append(Broken(package, entry_point.name, f"{type(error).__name__}: {error}"))
    entries = sorted((each for each in offered if isinstance(each, Entry)), key=lambda e: (e.name, e.package))
    return Registry(
        tuple(entry for kind in HOOKS for entry in entries if entry.kind == kind),
        tuple(broken),
        tuple(each for each in offered if isinstance(each, Shipped)),
        tuple(entry for entry in entries if entry.kind == "input"),
        tuple(each for each in offered if isinstance(each, Default)),
        frozenset(modules),
        tuple(disabled),
    )
