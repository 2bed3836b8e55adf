"""Whole jobs on data whose N x K tables count as too large to hold."""

import numpy as np
import pytest
import torch

import nlcore
from nlcore import SparseScores, UsageError
from support import blobs, interrupted, rows_of, same_weights

CLASSES = 80
QUICK = {"noise": "symmetric:0.2", "backbone": "linear", "epochs": 3, "lr": 0.03}
TIED = {"estimator": "meidtm", "utilizer": "rent", "set": {"meidtm.tied_above": 64}}


@pytest.fixture(autouse=True)
def _no_whole_tables(small_tables, monkeypatch):
    rows_of_table = SparseScores.__getitem__

    def some_rows(table, rows):
        built = rows_of_table(table, rows)
        assert len(built) < len(table) or len(table) < 1000, "A whole table was built."
        return built

    monkeypatch.setattr(SparseScores, "__getitem__", some_rows)
    monkeypatch.setattr("nlcore.api.sparse_scores._CHUNK_VALUES", 2**15)


def data():
    return blobs(2400, CLASSES, 32, distance=6)


@pytest.mark.parametrize(
    "method",
    [
        {"backbone": None, "lr": None},
        {"estimator": "crossfit", "utilizer": "forward"},
        {"estimator": "anchor", "utilizer": "forward"},
        {"estimator": "dynamics", "utilizer": "posterior"},
        TIED,
    ],
    ids=lambda method: method.get("estimator", "default"),
)
def test_a_run_learns_and_lists_the_wrong_labels(method):
    result = nlcore.run(data=data(), **QUICK | method)
    assert result.test_accuracy > 0.85
    assert result.record["flag_f1"] > 0.85


@pytest.mark.parametrize("method", [{}, TIED], ids=["default", "meidtm"])
def test_a_run_resumes_to_the_same_weights(method, tmp_path):
    interrupted(2, data=data(), out=tmp_path, **QUICK | method)
    assert same_weights(nlcore.resume(tmp_path, data=data()), nlcore.run(data=data(), **QUICK | method))


def test_an_audit_of_files_on_disk_writes_its_page_and_judges_the_test_labels(tmp_path):
    train, test = data().train, data().test
    labels = torch.where(torch.arange(len(train)) % 5 == 0, train.labels.roll(1), train.labels)
    arrays = {"x": train.inputs, "y": labels, "y_clean": train.labels, "x_test": test.inputs}
    for name, array in (arrays | {"y_test": torch.cat([test.labels[:10].flip(0), test.labels[10:]])}).items():
        np.save(tmp_path / name, array.numpy())
    found = nlcore.audit(tmp_path / "x.npy", out=tmp_path / "out")
    assert found.record["flag_f1"] > 0.98
    assert {*found.test_issues["id"][:10]} == {f"test/{row}" for row in range(10)}
    assert (tmp_path / "out/report.html").stat().st_size
    stored = [[*map(float, [*row.values()][1:])] for row in rows_of(tmp_path / "out/transition.csv")]
    assert np.allclose(stored, found.transition, rtol=1e-6)


def test_given_probabilities_are_audited_too():
    train = data().train
    labels = torch.where(torch.arange(len(train)) % 5 == 0, train.labels.roll(1), train.labels)
    q = (
        0.8 * (8 * torch.eye(CLASSES)[train.labels] + torch.randn(len(train), CLASSES)).softmax(1)
        + 0.2 / CLASSES
    )
    assert (nlcore.audit(None, labels, probs=q).flagged == (labels != train.labels).numpy()).mean() > 0.99


def test_predictions_are_written_as_they_come_and_built_when_asked(tmp_path):
    result, inputs = nlcore.run(data=data(), **QUICK, utilizer="ce"), data().test.inputs
    prediction = nlcore.predict(result, inputs, out=tmp_path / "p.csv")
    assert "probabilities" not in vars(prediction)
    rows = rows_of(tmp_path / "p.csv")
    assert tuple(row["label"] for row in rows) == prediction.labels
    assert np.allclose([float(row["7"]) for row in rows], prediction.probabilities[:, 7], atol=1e-6)


def test_an_audit_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr("nlcore.api.memory.memory_limit", lambda: 10**8)
    with pytest.raises(UsageError, match=r"2,400 samples in 80 classes needs about 0\.8 GB"):
        nlcore.audit(data())


def test_inputs_that_are_held_in_memory_count_against_an_audit(monkeypatch):
    monkeypatch.setattr("nlcore.apps.audit.memory.audit_bytes", lambda *_: 10**9)
    monkeypatch.setattr("nlcore.api.memory.memory_limit", lambda: 10**9 - 1)
    with pytest.raises(UsageError, match=r"needs about 1\.0 GB"):
        nlcore.audit(data())
