"""Packages that change the ensemble, replace it, or do without it."""

import os
import subprocess
import sys

import attrs
import numpy as np
import pytest
import torch

import nlcore
from nl_cli.scaffold import write_package
from nlcore import UsageError
from nlcore.api import discover
from nlcore.store import read_tensors, write_tensors
from support import blobs


@pytest.fixture
def table(tmp_path):
    """Every tenth label is wrong."""
    train = blobs(300, distance=6).train
    labels = np.where(np.arange(300) % 10, train.labels, (train.labels + 1) % 3)
    np.savez(tmp_path / "rows.npz", x=train.inputs.numpy(), y=labels)
    return tmp_path / "rows.npz"


def flagged_rows(found):
    return np.flatnonzero(found.flagged).tolist()


def predicts_in_a_new_process(run, table, package):
    code = "import sys, numpy, nlcore; numpy.save('p.npy', nlcore.predict(*sys.argv[1:]).probabilities)"
    environment = os.environ | {"PYTHONPATH": str(package / "src")}
    subprocess.run([sys.executable, "-c", code, run, table], cwd=run.parent, env=environment, check=True)
    return np.load(run.parent / "p.npy")


def test_an_installed_member_joins_and_is_stored_with_the_model(table, tmp_path, install):
    install(package := write_package("forest", "member", tmp_path))
    assert "forest" in nlcore.plan(data=table).config["panel"]["members"]
    settings = {"panel.members": "forest", "forest.trees": 7}
    result = nlcore.run(data=table, epochs=1, set=settings, out=tmp_path / "run")
    assert "In the panel: forest 100%" in " ".join(result.record["notes"])
    assert "trees = 7" in (tmp_path / "run/config.toml").read_text()
    reloaded = predicts_in_a_new_process(tmp_path / "run", table, package)
    assert reloaded == pytest.approx(nlcore.predict(result, table).probabilities)
    with pytest.raises(UsageError, match="ExtraTreesClassifier"):
        nlcore.export(tmp_path / "run", out=tmp_path / "model.onnx")


def test_a_package_replaces_the_default_predictor(table, tmp_path, install):
    package = write_package("means", "predictor", tmp_path)
    with (package / "src/nl_plugin_means/__init__.py").open("a") as file:
        file.write('\n\n@hookimpl\ndef nl_defaults():\n    return {"predictor": "means"}\n')
    install(package)
    found = nlcore.audit(table)
    assert (found.record["predictor"], flagged_rows(found)) == ("means", [*range(0, 300, 10)])
    result = nlcore.run(data=table, epochs=1, out=tmp_path / "run")
    assert result.record["predictor"] == "means"
    assert "Centroids" in repr(result.model)
    reloaded = predicts_in_a_new_process(tmp_path / "run", table, package)
    assert reloaded == pytest.approx(nlcore.predict(result, table).probabilities)


def test_a_broken_member_is_fatal_only_when_it_is_named(table, tmp_path, install):
    package = write_package("cracked", "member", tmp_path)
    (package / "src/nl_plugin_cracked/member.py").write_text("import absent_library")
    install(package)
    assert "cracked" not in nlcore.plan(data=table).config["panel"]["members"]
    with pytest.raises(UsageError, match="absent_library"):
        nlcore.plan(data=table, set={"panel.members": "all,cracked"})


@pytest.mark.parametrize("target", ["antigravity:geohash", "os:system"])
def test_a_model_file_cannot_name_just_any_code(target, table, tmp_path):
    nlcore.run(data=table, epochs=1, predictor="sklearn:GaussianNB", out=tmp_path / "run")
    body, tensors = read_tensors(path := tmp_path / "run/model.safetensors", "")
    body["fitted"]["0"]["class"] = target
    write_tensors(path, body, tensors)
    with pytest.raises(UsageError, match="not installed"):
        nlcore.load(tmp_path / "run")
    assert "antigravity" not in sys.modules


@pytest.fixture
def without_the_ensemble(monkeypatch):
    monkeypatch.setenv("NL_DISABLE_PLUGINS", "ensemble")
    discover.cache_clear()
    yield
    discover.cache_clear()


@pytest.mark.usefixtures("without_the_ensemble")
def test_all_that_needs_no_ensemble_works_without_it(table):
    assert not discover().named("lda")
    wrong = [*range(0, 300, 10)]
    issues = nlcore.run(data=table, estimator="anchor", utilizer="rent").issues
    assert set(issues["id"][:30].astype(int)) == set(wrong)
    q = torch.eye(3)[blobs(300, distance=6).train.labels] * 0.85 + 0.05
    assert flagged_rows(nlcore.audit(table, probs=q)) == wrong
    assert nlcore.audit(table, set={"train.epochs": 2}).record["predictor"] == "k-fold"
    assert nlcore.plan(data=table).config["run"]["strategy"] == "recount"
    with pytest.raises(UsageError, match="NL_DISABLE_PLUGINS switches off ensemble"):
        nlcore.plan(data=table, estimator="panel")
    with pytest.raises(UsageError, match=r"Name one in meidtm\.predictor"):
        nlcore.plan(data=table, estimator="meidtm")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"predictor": "panel", "utilizer": "gce"}, "trains no network"),
        ({"predictor": "sklearn:LinearSVC"}, "gives no probabilities"),
        ({"predictor": "sklearn:RandomForest"}, "RandomForestClassifier"),
        ({"set": {"k-fold.folds": 3}}, "would be ignored"),
    ],
)
def test_an_audit_refuses_a_predictor_that_it_cannot_use(flags, message, table):
    with pytest.raises(UsageError, match=message):
        nlcore.audit(table, **flags)


def test_networks_in_folds_are_for_audits(table):
    found = nlcore.audit(table, predictor="k-fold", set={"k-fold.folds": 2})
    assert sum(found.ranking[:30] % 10 == 0) >= 27
    with pytest.raises(UsageError, match="only an audit"):
        nlcore.plan(data=table, predictor="k-fold")


class Layered(nlcore.FittedModel):
    def __init__(self, sizes):
        super().__init__(sizes=sizes)
        self.layer = torch.nn.Linear(*sizes.tolist())

    def forward(self, features):
        return self.layer(features)


class Forgetful(nlcore.FittedModel):
    def forward(self, features):
        return self.factor * features @ self.weights


@attrs.define
class Trained(nlcore.Member):
    fault: str = nlcore.option("none", "What goes wrong.")

    def fit(self, features, labels, num_classes):
        if self.fault == "late":
            model = Forgetful(weights=features.T @ torch.eye(num_classes)[labels] / len(labels))
            model.factor = 2
            return model
        model = Layered(torch.tensor([features.shape[1], 1 if self.fault == "narrow" else num_classes]))
        optimiser = torch.optim.Adam(model.parameters(), torch.inf if self.fault == "nan" else 0.1)
        for _ in range(0 if self.fault == "narrow" else 20):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(features), labels).backward()
            optimiser.step()
        return model


def test_a_member_s_own_layers_are_stored(table, tmp_path):
    result = nlcore.run(data=table, epochs=1, set={"panel.members": [Trained()]}, out=tmp_path / "run")
    assert "Layered" in repr(result.model)
    assert (
        nlcore.predict(result.out, table).probabilities == nlcore.predict(result, table).probabilities
    ).all()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("late", "cannot be built again .*factor"),
        ("narrow", "member python-trained: Layered gives scores of the shape"),
        ("nan", "member python-trained: It must give a finite score"),
    ],
)
def test_a_faulty_member_is_refused_before_training(fault, message, table):
    with pytest.raises(UsageError, match=message):
        nlcore.run(data=table, set={"panel.members": [Trained(fault=fault)]})
