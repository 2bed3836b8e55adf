"""Gives a command the flags that nlcore declares, and hands them over as Python's keywords."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

from nlcore.api import UsageError
from nlcore.config import Flag

_PANELS = ("Data", "Method", "Training", "Run")
_TYPES: dict[str | None, Any] = {
    None: bool,
    "N": int | None,
    "X": float | None,
    "KEY=VALUE": list[str] | None,
}

Command = Callable[..., None]


def option(panel: str, help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


def settings_of(assignments: list[str] | None) -> dict[str, object]:
    settings: dict[str, object] = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set {assignment} has no value. Write it as in --set dws.alpha=0.5.")
        settings[key.strip()] = value.strip()
    return settings


def takes(flags: Mapping[str, Flag]) -> Callable[[Command], Command]:
    """The command's first parameter gets these flags as one dict. Its others are its own."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**given: Any) -> None:
            shared = {name: given.pop(name) for name in flags}
            shared = {name: None if value is False else value for name, value in shared.items()}
            for name in (name for name in flags if flags[name].repeats and shared[name]):
                shared[name] = tuple(shared[name]) if len(shared[name]) > 1 else shared[name][0]
            command(shared | {"set": settings_of(shared["set"])}, **given)

        own = [*inspect.signature(command).parameters.values()][1:]
        added = [
            _parameter(name, flags[name]) for panel in _PANELS for name in flags if flags[name].panel == panel
        ]
        required = [each for each in own if each.default is each.empty]
        optional = [each.replace(kind=each.KEYWORD_ONLY) for each in own if each.default is not each.empty]
        gathered.__signature__ = inspect.Signature([*required, *added, *optional])  # type: ignore[attr-defined]
        gathered.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
        return gathered

    return decorate


def _parameter(name: str, flag: Flag) -> inspect.Parameter:
    declared = option(flag.panel, flag.help, f"--{name.replace('_', '-')}", metavar=flag.metavar)
    taken = list[str] | None if flag.repeats else _TYPES.get(flag.metavar, str | None)
    annotation = Annotated[taken, declared]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None if flag.metavar else False, annotation=annotation
    )
