"""How typed or stored values become the options of an attrs class, and back."""

import math
import types
import typing
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, TypeVar

import attrs

from nlcore.api import UsageError, suggestion

T = TypeVar("T")
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def options_of(cls: type) -> dict[str, "attrs.Attribute[Any]"]:
    return {field.name: field for field in attrs.fields(attrs.resolve_types(cls)) if field.init}


def type_name(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return " | ".join(map(str, arguments))
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(type_name, arguments))
    if origin is tuple:
        return f"list of {type_name(arguments[0])}"
    return "none" if annotation is types.NoneType else getattr(annotation, "__name__", "any").lower()


def as_tuple(value: object) -> tuple[object, ...]:
    """A list, one value, or a text with commas."""
    if isinstance(value, str):
        return tuple(item.strip(" '\"") for item in value.strip("[]() ").split(",") if item.strip())
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _convert(value: Any, annotation: Any) -> Any:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    word = value.strip().lower() if isinstance(value, str) else None
    if origin in (typing.Union, types.UnionType):
        unset = value is None or word == "none" or (word == "auto" and str not in arguments)
        if unset and types.NoneType in arguments:
            return None
        for alternative in (argument for argument in arguments if argument is not types.NoneType):
            try:
                return _convert(value, alternative)
            except ValueError:
                continue
    elif origin is Literal:
        for choice in arguments:
            if str(choice).lower() == str(value).strip().lower():
                return choice
    elif origin is tuple:
        return tuple(_convert(item, arguments[0]) for item in as_tuple(value))
    elif annotation is bool:
        if (truth := _TRUTHS.get(str(value).strip().lower())) is not None:
            return truth
    elif annotation in (int, float):
        numeric = isinstance(value, str | (Integral if annotation is int else Real))
        if numeric and not isinstance(value, bool) and math.isfinite(float(value)):
            return annotation(value)
    elif annotation is Path:
        if isinstance(value, str | Path):
            return Path(value).expanduser().absolute()  # so that a resume works from any folder
    elif annotation is not str or isinstance(value, str):
        return value
    raise ValueError(value)


def build(cls: type[T], section: str, values: Mapping[str, object]) -> T:
    """An instance of the attrs class, with a message that names any value it refuses."""
    fields = options_of(cls)
    converted = {}
    for name, value in values.items():
        try:
            converted[name] = _convert(value, fields[name].type)
        except ValueError:
            raise UsageError(
                f"{section}.{name} cannot be '{value}'. Expected: {type_name(fields[name].type)}."
            ) from None
    try:
        return cls(**converted)
    except UsageError:
        raise
    except ValueError as error:
        reason = str(error.args[0]).rstrip(".")
        for name in fields:
            if reason.startswith(f"'{name}' "):  # attrs says: 'rate' must be <= 1: 1.5
                rule = reason.removeprefix(f"'{name}' ").replace(": ", ", not ", 1)
                raise UsageError(f"{section}.{name} {rule}.") from None
        raise UsageError(f"{section}: {reason}.") from None


def storable(value: object) -> object:
    """An option's value as TOML holds it; `build` reads it back."""
    if isinstance(value, tuple):
        return [storable(item) for item in value]
    if isinstance(value, bool | int | float):
        return value
    return "none" if value is None else str(value)


def refuse_unknown(section: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(f"{section} has no option '{name}'. {suggestion(name, known)}")
