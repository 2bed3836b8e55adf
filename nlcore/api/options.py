"""The fields of a plugin's attrs class."""

from collections.abc import Callable
from typing import Any

import attrs


def option(
    default: Any, help: str, *validators: Callable[[Any, Any, Any], object], formerly: Any = attrs.NOTHING
) -> Any:
    """A setting that the user may change, as `--set NAME.OPTION=VALUE` or as a keyword of the class.

    Args:
        default: Its value otherwise. The field's type is bool, int, float, str, Path, Literal or a tuple of
            one, and may allow None.
        help: What it does, for `nl list-plugins NAME`.
        validators: From `attrs.validators`. None passes them.
        formerly: For an option that a later version adds: the value for runs that were stored without it.

    Example:
        cap: float = option(3.0, "The largest loss.", attrs.validators.gt(0))
    """
    checks = attrs.validators.optional(list(validators)) if validators else None
    metadata = {"help": help, "formerly": formerly}
    return attrs.field(default=default, validator=checks, kw_only=True, metadata=metadata)


def state(default: Any = None) -> Any:
    """Something the plugin learns or remembers. The engine moves it to the device and saves it.

    Args:
        default: Its value until it is set: to a tensor, a module, a JSON value, or a list of tensors or of
            modules. Modules are created in `setup`; the rest may be replaced at any time.

    Example:
        matrix: Tensor = state()
    """
    return attrs.field(init=False, default=default, repr=False, eq=False, metadata={"state": True})


def part(default: str, help: str, *, kind: type | None = None, formerly: Any = attrs.NOTHING) -> Any:
    """An option that names another plugin. The field then holds that plugin.

    Args:
        default: The plugin's name, or a role of `nl_defaults`.
        help: What it is for.
        kind: Its interface, such as `Predictor`. By default, that of the plugin with this option.
        formerly: As for `option`.

    Example:
        base: Estimator = part("my-counts", "The estimator whose T is smoothed.")
    """
    metadata = {"help": help, "part": True, "kind": kind, "formerly": formerly}
    return attrs.field(default=default, kw_only=True, metadata=metadata)


def parts(kind: type, default: tuple[str, ...], help: str, *, formerly: Any = attrs.NOTHING) -> Any:
    """An option that lists plugins. The field then holds them by name.

    Args:
        kind: Their interface.
        default: Their names. `all` stands for every installed one that takes no argument.
        help: What they are for.
        formerly: As for `option`.

    Example:
        members: Mapping[str, Member] = parts(Member, ("all",), "The classifiers that vote.")
    """
    metadata = {"help": help, "part": True, "kind": kind, "many": True, "formerly": formerly}
    return attrs.field(
        default=default, kw_only=True, validator=attrs.validators.min_len(1), metadata=metadata
    )
