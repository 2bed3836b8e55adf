"""Runs the checks that apply to a plugin, for the command line and for pytest."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Literal

import attrs

from nlcore.testing.checks import CHECKS
from nlcore.testing.promises import Check, Unchecked, Violation
from nlcore.testing.runs import sandbox
from nlcore.testing.subject import Named, Subject, subjects_of
from nlcore.testing.trial import Trial

Status = Literal["passed", "failed", "skipped"]


@attrs.frozen
class Outcome:
    kind: str
    plugin: str
    check: str
    status: Status
    message: str = ""
    """What to change, or why the check was skipped."""


def check(plugin: Named, *, options: Mapping[str, object] | None = None) -> Iterator[Outcome]:
    """Put a plugin under the contract, one check at a time.

    Args:
        plugin: A name as `nl run` takes it, a class or an instance. An unknown name raises `UsageError` at once.
        options: Those to check it with.

    Example:
        failed = [outcome for outcome in check("my-loss") if outcome.status == "failed"]
    """
    examinations = [Examination(subject) for subject in subjects_of(plugin, options or {})]
    return (each.outcome(item) for each in examinations for item in each.checks())


def contract(*plugins: Named, options: Mapping[str, object] | None = None) -> Callable[..., None]:
    """A pytest test with one case for each check.

    Args:
        plugins, options: As for `check`.

    Example:
        test_contract = nlcore.testing.contract("my-loss")
    """
    import pytest

    cases = [
        pytest.param(subject, item, id=f"{subject.name}-{item.name}")
        for plugin in plugins
        for subject in subjects_of(plugin, options or {})
        for item in Examination(subject).checks()
    ]
    examination_of = lru_cache(maxsize=1)(Examination)  # shares runs, and frees the last plugin's

    @pytest.mark.parametrize(("subject", "promise"), cases)
    def test_contract(subject: Subject, promise: Check) -> None:
        outcome = examination_of(subject).outcome(promise)
        if outcome.status == "skipped":
            pytest.skip(f"{subject.name}: {outcome.message}")
        if outcome.status == "failed":
            pytest.fail(outcome.message, pytrace=False)

    return test_contract


class Examination:
    def __init__(self, subject: Subject) -> None:
        self._trial = Trial(subject)
        self._outcomes: dict[Check, Outcome] = {}

    def checks(self) -> list[Check]:
        checks = CHECKS[self._trial.subject.kind]
        try:
            with sandbox():
                plugin = self._trial.declared()
                return [item for item in checks if item.when(plugin)]
        except (Exception, Unchecked):
            return list(checks)  # the first of them says what is wrong

    def outcome(self, item: Check) -> Outcome:
        if item not in self._outcomes:
            subject = self._trial.subject
            self._outcomes[item] = Outcome(subject.kind, subject.name, item.name, *self._verdict(item))
        return self._outcomes[item]

    def _verdict(self, item: Check) -> tuple[Status, str]:
        if item.on_features and self.outcome(item.on_features).status == "failed":
            return "skipped", f"It must first pass {item.on_features.name}."
        if item.after and (earlier := self.outcome(item.after)).status != "passed":
            failed = earlier.status == "failed"
            return "skipped", f"It must first pass {earlier.check}." if failed else earlier.message
        try:
            with sandbox():
                item.run(self._trial)
        except Unchecked as reason:
            return "skipped", str(reason)
        except Violation as violation:
            return "failed", str(violation)
        except Exception as error:
            return "failed", _crash_report(error)
        return "passed", ""


def _crash_report(error: Exception) -> str:
    """The error, and the innermost place outside the libraries that it passed through."""
    places = [
        f" in {frame.f_code.co_name} ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("nlcore", "torch", "functools")
    ]
    return f"{type(error).__name__}{places[-1] if places else ''}: {error}"
