"""Registering a plugin puts it under the contract."""

import nlcore.testing
from nlcore.api.registry import discover

test_contract = nlcore.testing.contract(
    *dict.fromkeys(entry.name for entry in discover().entries if entry.package == "nlcore")
)
