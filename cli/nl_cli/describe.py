"""What a plugin's own class says about it, for `list-plugins NAME` and the method reference."""

import inspect
from typing import Any

import attrs

import nlcore
from nlcore.api import Entry, Method, Plugin, discover
from nlcore.config import options_of, storable, type_name


@attrs.frozen
class Option:
    name: str
    type: str
    default: str
    help: str


@attrs.frozen
class Description:
    text: str
    paper: str
    traits: list[str]
    options: list[Option]
    published: list[str]
    """What `--as-published` sets."""
    departures: str


def _option(section: str, field: "attrs.Attribute[Any]") -> Option:
    if field.metadata.get("many"):
        kind, default = "list of names", ",".join(field.default or ())
    elif field.metadata.get("part"):
        kind, default = "name", discover().default(str(field.default))
    else:
        kind, default = type_name(field.type), str(storable(field.default))
    default = default.lower() if isinstance(field.default, bool) else default
    return Option(f"{section}.{field.name}", kind, default, field.metadata.get("help", ""))


def describe(entry: Entry) -> Description:
    cls: Any = entry.load()
    options = [_option(cls.options_section or entry.name, field) for field in options_of(cls).values()]
    traits = [f"also called {alias}" for alias in entry.registration.aliases]
    if cls.argument:
        traits.append(f"written as {entry.name}:{cls.argument.upper()}")
    if entry.kind == "estimator":
        if isinstance(cls.per_sample, bool) or cls.per_sample is nlcore.Estimator.per_sample:
            traits.append("gives a T for each sample" if cls.per_sample is True else "gives one T")
    elif entry.kind == "utilizer":
        traits.append("needs no T" if cls.reads == "nothing" else "needs T")
    elif entry.kind == "strategy":
        uses = {
            "required": "takes any utilizer",
            "optional": "may take a utilizer",
            "unused": "has its own loss",
        }
        traits += [f"trains {cls.networks} network{'s' if cls.networks > 1 else ''}", uses[cls.utilizer]]
    if issubclass(cls, Method) and cls.warm_up is not Method.warm_up:
        traits.append("may need a warm-up")
    paragraphs = (
        " ".join(paragraph.split()) for paragraph in inspect.cleandoc(cls.__doc__ or "").split("\n\n")
    )
    published = [] if cls.published is Plugin.published else _published(cls())
    return Description("\n\n".join(paragraphs), cls.paper, traits, options, published, cls.departures)


def _published(plugin: Plugin) -> list[str]:
    return [f"{name} = {str(storable(value)).lower()}" for name, value in plugin.published().items()]
