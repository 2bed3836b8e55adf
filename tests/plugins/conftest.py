import pytest


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    def refuse(*arguments):
        raise OSError("Network is unreachable")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("torchvision.datasets.utils.download_url", refuse)
