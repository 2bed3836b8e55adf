"""Run folders of format version 1, which every later release must open as they are."""

import shutil
from pathlib import Path

import pytest

import nlcore
from support import close

STORED = Path(__file__).parent / "format-1"


def test_a_finished_run_opens_whole_and_predicts():
    result = nlcore.load(STORED / "finished")
    assert (result.classes, result.test_accuracy) == (tuple("0123456789"), 242 / 359)
    assert [line["stage"] for line in result.metrics] == ["warm-up", "train", "train", "train"]
    assert result.transition[0, :2].numpy() == close([0.9934, 0.0007])
    assert nlcore.predict(STORED / "finished", "digits").labels[:5] == tuple("49424")


def test_an_interrupted_run_goes_on_to_the_same_end(tmp_path):
    folder = shutil.copytree(STORED / "interrupted", tmp_path / "run")
    resumed, finished = nlcore.resume(folder), nlcore.load(STORED / "finished")
    assert resumed.metrics[0]["seconds"] == 0.0307  # the stored epochs were not run again
    assert resumed.metrics[-1]["loss"] == pytest.approx(finished.metrics[-1]["loss"], abs=0.01)
    assert resumed.transition.numpy() == close(finished.transition, 0.01)
    assert (folder / "model.safetensors").stat().st_mode == (folder / "result.json").stat().st_mode


def test_its_config_repeats_the_run():
    repeated = nlcore.run(config=STORED / "finished/config.toml")
    assert repeated.noise_rate == pytest.approx(306 / 1438)
    assert repeated.test_accuracy == pytest.approx(242 / 359, abs=0.05)
