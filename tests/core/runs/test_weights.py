"""Class weights and sample weights."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import nlcore
from nlcore import NoisyLabelClassifier, UsageError
from nlcore.engine.weighting import drawn_by_weight
from support import blobs, close

QUICK = {"backbone": "linear", "epochs": 4}
RARE = blobs(features=2, sizes=[1960, 40], distance=1.8)


def test_class_weights_multiply_p_and_leave_the_list_alone(tmp_path):
    data = blobs(distance=2)
    plain = nlcore.run(data=data, **QUICK)
    weighted = nlcore.run(data=data, class_weight="1=4,2=0.5", out=tmp_path / "run", **QUICK)
    expected = plain.model(data.test.inputs).softmax(1).detach() * torch.tensor([1, 4, 0.5])
    for result in (weighted, nlcore.load(tmp_path / "run")):
        p = result.model(data.test.inputs).softmax(1).detach()
        assert p == close(expected / expected.sum(1, keepdim=True))
    assert weighted.test_accuracy == close((p.argmax(1) == data.test.labels).float().mean())
    assert (weighted.issues["p_wrong"] == plain.issues["p_wrong"]).all()


@pytest.mark.parametrize(
    ("weights", "message"),
    [("cat=2", "no class"), ("1", "no class"), ("1=x", "cannot be"), ({0: -1}, "from 0 up")],
)
def test_bad_class_weights_are_refused_before_training(weights, message):
    with pytest.raises(UsageError, match=message):
        nlcore.plan(data=blobs(), class_weight=weights)


@pytest.mark.parametrize("model", [None, LogisticRegression()])
def test_balanced_weights_find_a_rare_class(model):
    inputs, labels = RARE.train.inputs.numpy(), np.array(["no", "yes"])[RARE.train.labels]
    positives = RARE.test.inputs[RARE.test.labels == 1].numpy()

    def recall(sample_weight=None, **parameters):
        classifier = NoisyLabelClassifier(model=model, epochs=None if model else 2, **parameters)
        return (classifier.fit(inputs, labels, sample_weight).predict(positives) == "yes").mean()

    assert recall() < 0.6
    assert recall(class_weight="balanced") > 0.8
    assert recall(class_weight={"yes": 49}) == recall(np.where(labels == "yes", 49, 1)) > 0.8


@pytest.mark.parametrize("as_frame", [False, True])
def test_sample_weights_decide_between_two_rules(as_frame):
    inputs = np.random.default_rng(0).normal(size=(600, 2))
    follows_first = np.arange(600) % 2 == 0
    labels = np.where(follows_first, inputs[:, 0] > 0, inputs[:, 1] > 0)
    given = (
        pd.DataFrame({"a": inputs[:, 0], "b": inputs[:, 1], "c": ["u", "v", "w"] * 200})
        if as_frame
        else inputs
    )
    for column, chosen in enumerate((follows_first, ~follows_first)):
        classifier = NoisyLabelClassifier(epochs=6).fit(given, labels, np.where(chosen, 20, 1))
        assert (classifier.predict(given) == (inputs[:, column] > 0)).mean() > 0.85


def test_a_weight_of_zero_leaves_a_sample_out():
    train, weights = blobs(distance=6).train, np.arange(300) % 3 > 0
    inputs, labels = train.inputs.numpy(), train.labels.numpy()
    weighted = NoisyLabelClassifier(epochs=2).fit(inputs, np.where(weights, labels, 0), weights)
    without = NoisyLabelClassifier(epochs=2).fit(inputs[weights], labels[weights])
    assert (weighted.predict_proba(inputs) == without.predict_proba(inputs)).all()
    assert (weighted.p_wrong_[weights] == without.p_wrong_).all()


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 50), min_size=1, max_size=30).filter(any))
def test_each_count_is_within_one_of_its_weight(numbers):
    weights = torch.tensor(numbers).float()
    counts = drawn_by_weight(torch.arange(len(weights)), weights).bincount(minlength=len(weights))
    assert ((counts - weights / weights.mean()).abs() < 1 + 1e-5).all()
    assert not counts[weights == 0].any()
