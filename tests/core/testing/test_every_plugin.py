"""Registering a plugin puts it under the contract."""

import pytest

import nlcore.testing
from nlcore.api.registry import discover

pytestmark = pytest.mark.slow
test_contract = nlcore.testing.contract(
    *dict.fromkeys(entry.name for entry in discover().entries if entry.package == "nlcore")
)
