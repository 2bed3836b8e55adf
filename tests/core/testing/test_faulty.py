"""Each check catches a plugin that breaks its promise, and says what to change."""

import pytest

from core.testing import faulty
from nlcore.testing.checks import CHECKS
from nlcore.testing.runner import Examination
from nlcore.testing.subject import subjects_of


def check_named(kind, name):
    return next(item for item in CHECKS[kind] if item.name == name)


@pytest.mark.parametrize(("cls", "name", "words"), faulty.CAUGHT, ids=[c.__name__ for c, *_ in faulty.CAUGHT])
def test_a_faulty_plugin_is_caught(cls, name, words):
    examination, item = Examination(*subjects_of(cls, {})), check_named(cls.kind, name)
    assert item in examination.checks()
    outcome = examination.outcome(item)
    assert outcome.status == "failed", outcome.message
    assert words in outcome.message


def test_every_check_has_a_faulty_plugin():
    covered = {check_named(cls.kind, name) for cls, name, _ in faulty.CAUGHT}
    uncovered = {item.name for checks in CHECKS.values() for item in checks if item not in covered}
    assert [name for name in uncovered if not name.endswith("_on_images")] == []  # those are the same checks
