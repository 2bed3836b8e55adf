import pytest


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path_factory, monkeypatch):
    """So that the outcome and the cost do not depend on what this machine has downloaded."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
