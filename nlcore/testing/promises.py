"""What a check is, and the two ways in which it can end other than by passing."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import attrs

if TYPE_CHECKING:
    from nlcore.testing.trial import Trial


class Violation(Exception):
    """The plugin breaks a promise. The message says what to change."""


class Unchecked(BaseException):
    """The check cannot be made, and the message says why. A plugin's `except Exception` must not hide it."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Violation(message)


@attrs.frozen(eq=False)
class Check:
    name: str
    run: Callable[["Trial"], None]
    after: "Check | None"
    """Without this one passed, a failure here would only repeat it."""
    when: Callable[[Any], bool]
    """Whether it applies, given what the plugin declares."""
    on_features: "Check | None" = None
    """For a check on images, its twin. If that fails, this one would only repeat it."""


def promise(
    after: Check | None = None, when: Callable[[Any], bool] = lambda plugin: True
) -> Callable[[Callable[["Trial"], None]], Check]:
    return lambda function: Check(function.__name__, function, after, when)


def with_images(checks: Sequence[Check]) -> tuple[Check, ...]:
    """These checks, and then each again on images."""
    twins: dict[Check | None, Check] = {}
    for check in checks:
        run, after = partial(_on_images, check), twins.get(check.after, check.after)
        twins[check] = Check(f"{check.name}_on_images", run, after, check.when, check)
    return (*checks, *twins.values())


def _on_images(check: Check, trial: "Trial") -> None:
    check.run(trial.on_images)
