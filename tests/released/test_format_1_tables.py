"""What the release of format version 1 stored for a user's own tables and arrays."""

import json
import pickle
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import nlcore
from nl_plugins.data import column_learning
from nl_plugins.data.free_text import fitted_topics, topic_matrix
from nlcore.store.tensor_file import read_tensors

pytestmark = pytest.mark.usefixtures("own_files")
CUSTOMERS = "table/customers.csv"


def customers(path=CUSTOMERS):
    return pd.read_csv(path, sep=";", dtype=str, keep_default_na=False)


def losses(result):
    return [line["loss"] for line in result.metrics]


@pytest.fixture
def topics_rounded_as_released(own_files, monkeypatch):
    """A checkpoint's checksum covers their last bit, which depends on the CPU."""
    model, _ = read_tensors(Path("table/finished/model.safetensors"), "")
    released = model["reading"]["columns"]["note"]

    def fit(texts, weakest, dtype):
        fitted = fitted_topics(texts, weakest, dtype)
        assert dtype == "float32"
        assert topic_matrix(fitted) == pytest.approx(topic_matrix(released), abs=0.002)
        return fitted | {"topics": released["topics"]}

    monkeypatch.setattr(column_learning, "fitted_topics", fit)


@pytest.mark.usefixtures("topics_rounded_as_released")
@pytest.mark.parametrize(("name", "data"), [("default", "default/features.npz"), ("table", CUSTOMERS)])
def test_a_default_run_predicts_resumes_and_repeats(name, data, assert_as_released):
    finished = nlcore.load(f"{name}/finished")
    assert_as_released(name, nlcore.predict(f"{name}/finished", data).probabilities)
    resumed, repeated = (
        nlcore.resume(f"{name}/interrupted"),
        nlcore.run(config=f"{name}/finished/config.toml"),
    )
    assert losses(resumed) == pytest.approx(losses(finished), abs=0.01)
    # Both fit the panel anew, as it is today.
    for result in (resumed, repeated):
        assert (result.classes, result.record["strategy"]) == (finished.classes, "model-selection")
        assert set(result.issues["id"][:3]) <= set(finished.issues["id"][finished.issues["flagged"]])


def test_a_mixed_table_s_model_exports():
    nlcore.export("table/finished", out="model.onnx")
    inputs = onnxruntime.InferenceSession("model.onnx").get_inputs()
    assert [each.name for each in inputs] == ["income", "discount", "plan", "email", "since", "note"]


@pytest.mark.usefixtures("topics_rounded_as_released")
def test_decisions_apply_and_a_run_on_them_resumes():
    nlcore.apply(CUSTOMERS, labels="table/decisions.csv", out="corrected.csv")
    expected = customers()
    expected.loc[[7, 22], "label"] = "2.0"
    assert customers("corrected.csv").values.tolist() == expected.drop(3).values.tolist()
    released = json.loads(Path("answers.json").read_text())["with decisions"]
    assert losses(nlcore.resume("table/interrupted-with-decisions")) == pytest.approx(released, abs=1e-3)


def test_suggestions_apply():
    suggested = pd.read_csv("table/finished/suggestions.csv", dtype=str)
    nlcore.apply(CUSTOMERS, labels="table/finished/suggestions.csv", out="corrected.csv")
    assert customers("corrected.csv").label[suggested.id.astype(int)].tolist() == suggested.label.tolist()


def test_a_bench_on_a_table_keeps_its_runs(no_needless_plots):
    stored = {path: path.read_bytes() for path in Path("table/bench/runs").glob("*/result.json")}
    assert nlcore.bench("table/bench.toml", out="table/bench").done == 2
    assert {path: path.read_bytes() for path in Path("table/bench/runs").glob("*/result.json")} == stored


def test_pickled_classifiers_give_their_answers(assert_as_released):
    features, frame = np.load("default/features.npz")["x"], customers()[["income", "plan", "since"]]
    for name, classifier in pickle.loads(Path("default/classifiers.pickle").read_bytes()).items():
        inputs = frame if name == "frame" else features
        assert_as_released(f"classifier on {name}", classifier.predict_proba(inputs))
        assert classifier.predict(inputs)[:3].tolist() == [1, 2, 3]
