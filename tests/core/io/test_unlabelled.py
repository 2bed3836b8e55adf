"""Samples that have no label."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import nlcore
from nlcore import Answers, Data, Samples, UsageError
from support import blobs, job_for, picture_folder, rows_of


def partly_labelled(count=600, labelled=30, **options):
    data = blobs(count, **options)
    return data, np.where(np.arange(count) < labelled, data.train.labels, -1)


def test_they_help_the_default():
    data, labels = partly_labelled(1500, features=60, distance=3)
    both = Data.from_answers(data.train, Answers.wide(labels), data.classes, test=data.test)
    few = Data(Samples(data.train.inputs[:30], labels[:30]), data.classes, test=data.test)
    for flags in ({"epochs": 1}, {"backbone": "mlp", "epochs": 20}):
        assert (
            nlcore.run(data=both, **flags).test_accuracy > nlcore.run(data=few, **flags).test_accuracy + 0.03
        )


@pytest.mark.parametrize(
    "flags", [{}, {"utilizer": "ce"}, {"estimator": "bltm"}, {"strategy": "co-teaching"}], ids=str
)
def test_every_kind_of_run_suggests_their_labels(flags, tmp_path):
    data, labels = partly_labelled(300, 200)
    np.savez(tmp_path / "a.npz", x=data.train.inputs, y=labels, y_clean=labels)
    result = nlcore.run(data=tmp_path / "a.npz", unlabelled=-1, epochs=8, out=tmp_path / "r", **flags)
    assert (result.classes, result.noise_rate) == (("0", "1", "2"), 0)
    assert sum(result.record["per_class"]["train"]) <= 200
    suggested = {
        int(row["id"]): int(row["suggested_label"])
        for row in rows_of(tmp_path / "r/issues.csv")
        if not row["label"]
    }
    assert sorted(suggested) == [*range(200, 300)]
    assert np.mean([label == data.train.labels[row] for row, label in suggested.items()]) > 0.9


@pytest.mark.parametrize("way", ["panel", "probs", "model", "networks"])
def test_every_kind_of_audit_suggests_their_labels(way):
    data, labels = partly_labelled(200, 100)
    labels, inputs, clean = (
        labels[::-1],
        data.train.inputs.numpy()[::-1].copy(),
        data.train.labels.numpy()[::-1],
    )
    flags = {
        "probs": {"probs": np.eye(3)[clean] * 0.7 + 0.1},
        "model": {"model": LogisticRegression()},
        "networks": {"set": {"train.epochs": 6}},
    }
    found = nlcore.audit(inputs, labels, unlabelled=-1, **flags.get(way, {}))
    assert (found.labels.tolist(), found.flagged[:100].any(), found.record["unlabelled"]) == (
        labels.tolist(),
        False,
        100,
    )
    assert (found.suggested_labels == clean).mean() > 0.95


def test_their_folder_is_no_class_and_a_review_labels_one(tmp_path):
    picture_folder(tmp_path / "in", ("Unsorted", "blue", "red"), each=4)
    (tmp_path / "l.csv").write_text("id,label\nUnsorted/1.png,red\nUnsorted/0.png,\n")
    job = job_for(data=tmp_path / "in", unlabelled="unsorted", labels=tmp_path / "l.csv")
    assert (job.context.classes, job.context.labels.tolist()) == (
        ("blue", "red"),
        [1, 0, 0, 0, 0, 1, 1, 1, 1],
    )
    assert job.context.unlabelled.tolist() == [9, 10]


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        ("x,label\n0,0\n1,1\n2,2\n3,-1\n", {}, "--unlabelled -1"),
        ("x,label\n0,0\n1,1\n2,\n", {}, "line 4 .* --unlabelled"),
        ("x,label\n0,a\n1,b\n2,unknown\n", {"unlabelled": "unkown"}, "Did you mean 'unknown'"),
    ],
)
def test_it_asks_what_a_label_means(rows, flags, message, tmp_path):
    (tmp_path / "a.csv").write_text(rows)
    with pytest.raises(UsageError, match=message):
        nlcore.run(data=tmp_path / "a.csv", **flags)


def test_minus_one_stays_a_class_if_it_is_said_to_be_or_may_be_a_sentiment():
    inputs = np.random.default_rng(0).random((40, 2))
    assert nlcore.audit(inputs, np.arange(40) % 4 - 1, unlabelled="none").classes == (-1, 0, 1, 2)
    assert "--unlabelled -1" in nlcore.audit(inputs, np.arange(40) % 3 - 1).record["notes"][0]


def test_the_classifier_takes_them():
    data, labels = partly_labelled(120, 60)
    model = nlcore.NoisyLabelClassifier(unlabelled=-1, epochs=1).fit(data.train.inputs, labels)
    assert (model.classes_.tolist(), model.p_wrong_.shape) == ([0, 1, 2], (120,))
    assert model.score(data.test.inputs, data.test.labels) > 0.9
