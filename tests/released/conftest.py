import json
import shutil
from pathlib import Path

import numpy as np
import pytest

OWN_FILES = Path(__file__).parent / "format-1/own-files"


@pytest.fixture
def own_files(tmp_path, monkeypatch):
    """Works in a copy of the stored files. Their paths are relative, and stay so, as if nothing had moved."""
    monkeypatch.chdir(shutil.copytree(OWN_FILES, tmp_path / "own-files"))
    monkeypatch.setattr(Path, "absolute", lambda path: path)


@pytest.fixture
def assert_as_released():
    """Compares the first samples' probabilities with the logarithms that the release gave."""
    answers = json.loads((OWN_FILES / "answers.json").read_text())

    def compare(name, probabilities):
        assert np.log(probabilities[:4].astype(float) + 1e-9) == pytest.approx(
            np.array(answers[name]), abs=0.01
        )

    return compare
