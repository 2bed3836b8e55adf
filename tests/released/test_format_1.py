"""What the release of format version 1 stored, which every later release must open as it is."""

import pickle
import runpy
import shutil
from pathlib import Path

import pytest
from sklearn.datasets import load_digits

import nlcore
from support import close, rows_of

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


@pytest.mark.parametrize(("method", "right"), [("auto", 251), ("meidtm-rent", 196)])
def test_each_method_s_runs_open_resume_and_repeat(method, right, tmp_path):
    finished = nlcore.load(STORED / method / "finished")
    assert finished.test_accuracy == right / 359
    assert (finished.issues is not None) == (method == "auto")
    resumed = nlcore.resume(shutil.copytree(STORED / method / "interrupted", tmp_path / "run"))
    for result in (resumed, nlcore.run(config=STORED / method / "finished/config.toml")):
        losses, stored = ([line["loss"] for line in each.metrics] for each in (result, finished))
        assert losses == pytest.approx(stored, abs=0.01)
        assert result.record["strategy"] == ("recount" if method == "auto" else "standard")
        assert result.transition.numpy() == close(finished.transition, 0.02)


def test_a_bench_finds_its_runs_and_finishes_an_interrupted_one(tmp_path):
    folder = shutil.copytree(STORED / "bench", tmp_path / "bench")
    assert nlcore.bench(STORED / "bench.toml", out=folder, dry_run=True).done == 3
    (stopped,) = (STORED / "bench-interrupted/runs").iterdir()
    shutil.rmtree(folder / "runs" / stopped.name)
    shutil.copytree(stopped, folder / "runs" / stopped.name)
    comparison = nlcore.bench(STORED / "bench.toml", out=folder)
    stored = [float(row["accuracy"]) for row in rows_of(STORED / "bench/table.csv")]
    assert [row["accuracy"] for row in comparison.rows] == pytest.approx(stored, abs=1)
    assert (comparison.done, len(list((folder / "runs").iterdir()))) == (3, 3)


def test_pickled_classifiers_predict_and_fit_again():
    features, labels = load_digits(return_X_y=True)
    classifiers = pickle.loads((STORED / "classifiers.pickle").read_bytes())
    assert [each.score(features, labels) for each in classifiers] == pytest.approx([0.9254, 0.9538], abs=1e-4)
    assert classifiers[0].predict_proba(features[:1]).max() == pytest.approx(0.977415, abs=1e-6)
    refitted = pickle.loads(pickle.dumps(classifiers[1].fit(features, labels)))
    assert refitted.score(features, labels) > 0.9


def test_a_program_that_uses_every_public_name_runs(tmp_path, brief_fits):
    assert "Did you mean 'rent'?" in runpy.run_path(STORED / "program.py")["main"](tmp_path)


def test_a_panel_s_runs_open_and_resume(tmp_path):
    assert nlcore.load(STORED / "panel/finished").test_accuracy == 0.9375
    assert nlcore.predict(STORED / "panel/finished", [[-0.9, 0.5], [1.9, 0.0]]).labels == ("0", "1")
    resumed = nlcore.resume(shutil.copytree(STORED / "panel/interrupted", tmp_path / "run"))
    assert resumed.test_accuracy == pytest.approx(0.9375, abs=0.02)
