"""What every kind of plugin promises."""

import copy
import tomllib
from pathlib import Path

import attrs
import tomli_w

from nlcore.api import UsageError, suggestion
from nlcore.config import build, options_of, storable
from nlcore.testing.promises import Violation, promise, require
from nlcore.testing.runs import unchecked
from nlcore.testing.trial import Trial


@promise()
def can_be_built(trial: Trial) -> None:
    cls = trial.subject.load()
    require(
        "__attrs_attrs__" in vars(cls),
        f"{cls.__name__} is no attrs class, so nl cannot see its options and state. Add @attrs.define.",
    )
    for name, field in options_of(cls).items():
        require(
            field.default is not attrs.NOTHING,
            f"The option {name} has no default. Give it one, or None and a UsageError that asks for it.",
        )
    options = trial.options
    try:
        copied = copy.deepcopy(trial.declared())
    except UsageError as error:
        if options:
            raise Violation(f"It refuses its own example_options: {error}") from None
        raise unchecked(error) from None
    for field in attrs.fields(cls):
        require(
            field.default is attrs.NOTHING or hasattr(copied, field.name),
            f"A copy lacks the field {field.name}, and each network gets a copy. Leave out slots=False.",
        )


@promise(after=can_be_built)
def is_documented(trial: Trial) -> None:
    cls = trial.subject.load()
    require((cls.__doc__ or "").strip(), f"Give {cls.__name__} a docstring: `nl list-plugins` shows it.")
    for name, field in options_of(cls).items():
        require(
            field.metadata.get("help", "").strip(),
            f'The field {name} has no help. Declare it as nlcore.option(default, "What it does."), '
            "or as nlcore.state() if the user does not set it.",
        )


@promise(after=can_be_built)
def options_survive_the_config(trial: Trial) -> None:
    plugin = trial.plugin()
    fields = options_of(type(plugin))
    values = {name: getattr(plugin, name) for name in fields if not fields[name].metadata.get("part")}
    stored = tomllib.loads(tomli_w.dumps({name: storable(value) for name, value in values.items()}))
    remedy = "Use bool, int, float, str, Path, Literal or a tuple of one; add `| None` if it may be None."
    try:
        again = build(type(plugin), trial.subject.name, stored)
    except UsageError as error:
        raise Violation(f"Its options cannot be read back from config.toml: {error} {remedy}") from None
    for name, value in values.items():
        require(
            getattr(again, name) == (value.expanduser().absolute() if isinstance(value, Path) else value),
            f"The option {name} is {value!r}, but {getattr(again, name)!r} after config.toml. {remedy}",
        )


@promise(after=can_be_built)
def published_form_can_be_built(trial: Trial) -> None:
    plugin = trial.plugin()
    known = list(options_of(type(plugin)))
    for name in plugin.published():
        require(name in known, f"published() gives {name}, which is no option. {suggestion(name, known)}")
    try:
        build(type(plugin), trial.subject.name, {**trial.options, **plugin.published()})
    except UsageError as error:
        raise Violation(f"--as-published cannot set what published() gives: {error}") from None


CHECKS = (can_be_built, is_documented, options_survive_the_config, published_form_can_be_built)
