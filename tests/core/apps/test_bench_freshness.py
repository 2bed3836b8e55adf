"""A bench beside a plugin and data that change."""

from types import SimpleNamespace

import numpy as np

import nlcore
from nlcore.apps.bench import freshness
from support import blobs


def test_runs_are_done_again_once_a_test_label_has_changed(tmp_path):
    data = blobs(60)
    arrays = {"x": data.train.inputs, "y": data.train.labels, "x_test": data.test.inputs}
    (tmp_path / "b.toml").write_text(
        f"data = '{tmp_path / 'a.npz'}'\nmethods = ['ce']\nseeds = 2\nlr = 0.05\nepochs = 5"
    )

    def bench(labels, **flags):
        np.savez(tmp_path / "a.npz", **arrays, y_test=labels)
        return nlcore.bench(tmp_path / "b.toml", out=tmp_path / "out", **flags)

    assert bench(data.test.labels).rows[0]["accuracy"] > 90
    assert bench(data.test.labels, dry_run=True).done == 2
    assert bench((data.test.labels + 1) % 3, dry_run=True).done == 0
    assert bench((data.test.labels + 1) % 3).rows[0]["accuracy"] < 10
    assert len(list((tmp_path / "out/outdated").glob("*/*/result.json"))) == 2
    (tmp_path / "a.npz").unlink()
    assert nlcore.bench(tmp_path / "b.toml", out=tmp_path / "out").done == 2


def test_a_helper_s_code_counts_and_comments_and_other_modules_do_not(tmp_path, monkeypatch):
    (package := tmp_path / "own_losses").mkdir()
    for name, text in {
        "__init__": "",
        "loss": "import attrs\nfrom . import helper\n@attrs.define\nclass Loss: pass",
        "helper": "import own_losses.deep",
        "deep": "RATE = 1",
        "other": "",
    }.items():
        (package / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    from own_losses.loss import Loss

    choices = SimpleNamespace(with_parts=lambda: [SimpleNamespace(plugin=Loss())])
    first = freshness.code_checksum(choices)
    (package / "other.py").write_text("NEW = 1")
    (package / "deep.py").write_text("RATE = 1  # why")
    assert freshness.code_checksum(choices) == first
    (package / "deep.py").write_text("RATE = 2")
    assert freshness.code_checksum(choices) != first
