"""`auto` stands for a named method, which the run records."""

import pytest

import nlcore
from nlcore import UsageError
from nlcore.testing import planted
from support import blobs, picture_folder, same_weights

PARTS = ("strategy", "estimator", "utilizer", "predictor")


def method_of(**arguments):
    return tuple(nlcore.plan(**arguments).config["run"][kind] for kind in PARTS)


def test_it_follows_the_inputs(tmp_path, monkeypatch):
    assert method_of(data=blobs()) == ("model-selection", "panel", "posterior", "panel")
    assert method_of(data=picture_folder(tmp_path, side=16)) == ("online-em", "dynamics", "posterior", "none")
    assert method_of(data=tmp_path, backbone=planted.Pretrained()) == (
        "fine-tune",
        "dynamics",
        "posterior",
        "panel",
    )
    assert method_of(data=blobs(2002, 1001)) == method_of(data=blobs())
    monkeypatch.setattr("nl_plugins.ensemble.panel.StackedEnsemble.most_classes", 2)
    assert method_of(data=blobs()) == ("recount", "none", "none", "none")


def test_a_named_pair_takes_the_place_of_its_own():
    assert method_of(data=blobs(), strategy="auto", utilizer="gce") == (
        "model-selection",
        "none",
        "gce",
        "panel",
    )


def test_the_record_names_a_method_that_repeats_the_run(tmp_path):
    flags = {"data": blobs(), "epochs": 2, "backbone": "mlp", "set": {"auto.mixing": 0.5}}
    result = nlcore.run(**flags, out=tmp_path)
    assert result.record["strategy"] == "model-selection"
    assert "mixing = 0.5" in (tmp_path / "config.toml").read_text().partition("[auto]")[2]
    assert same_weights(result, nlcore.run(**flags, strategy="model-selection"))
    assert same_weights(result, nlcore.run(data=flags["data"], config=tmp_path / "config.toml"))


def test_no_option_changes_which_method_it_is(tmp_path):
    with pytest.raises(UsageError, match="auto has no option 'start'"):
        method_of(data=blobs(), set={"auto.start": 0.3})
    with pytest.raises(UsageError, match="auto stands for online-em on this data"):
        method_of(data=picture_folder(tmp_path, side=16), set={"auto.mixing": 0})


def test_the_options_of_what_it_stands_for_apply_or_are_refused(tmp_path):
    settings = {"dynamics.start": 0.5, "posterior.smoothing": 0.3}
    config = nlcore.plan(data=picture_folder(tmp_path, side=16), set=settings).config
    assert (config["dynamics"]["start"], config["posterior"]["smoothing"]) == (0.5, 0.3)
    with pytest.raises(UsageError, match="start would be ignored"):
        method_of(data=blobs(), set=settings)
