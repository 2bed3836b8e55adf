"""What the release of format version 1 stored under transformers 4.50, whose tensors have other names since."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import nlcore

STORED = Path(__file__).parent / "format-1/transformers-4.50"
ANSWERS = json.loads((STORED / "answers.json").read_text())
PICTURES = np.load(STORED / "pictures.npz")["x"]


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    """The stored paths are relative, and stay so."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    monkeypatch.setattr(Path, "absolute", lambda path: path)


def first_class(run, inputs=PICTURES):
    return nlcore.predict(run, inputs).probabilities[:4, 0]


@pytest.mark.parametrize("name", ["dinov2-frozen", "dinov2", "vit", "swin", "clip", "ijepa", "roberta"])
def test_a_run_predicts_the_same(name):
    shutil.rmtree("models")
    inputs = "texts.csv" if name == "roberta" else PICTURES
    assert first_class(name, inputs) == pytest.approx(ANSWERS[name], abs=1e-4)


def test_an_estimator_s_own_network_gives_the_same_t():
    matrices = nlcore.load("bltm").transition_for(PICTURES[:4])
    assert matrices[:, 0, 0].tolist() == pytest.approx(ANSWERS["bltm T(x)"], abs=1e-4)


def test_a_checkpoint_goes_on_to_the_same_end():
    assert first_class(nlcore.resume("dinov2-interrupted")) == pytest.approx(ANSWERS["dinov2"], abs=1e-3)


def test_moments_in_an_order_that_no_longer_holds_go_to_no_wrong_parameter():
    before = json.loads(Path("vit-interrupted/metrics.jsonl").read_text().splitlines()[-1])
    result = nlcore.resume("vit-interrupted")
    assert any("started anew" in warning for warning in result.record["warnings"])
    assert result.metrics[-1]["loss"] < before["loss"]
    assert list(first_class(result) > 0.5) == [each > 0.5 for each in ANSWERS["vit"]]
