"""`NoisyLabelClassifier` keeps scikit-learn's conventions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import nlcore
from nlcore import NoisyLabelClassifier
from support import blobs

QUICK = {"backbone": "linear", "utilizer": "ce", "epochs": 2}
WEIGHTS_ARE_NO_REPEATS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "repeated rows give other folds and batches"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [NoisyLabelClassifier(epochs=3, lr=0.02), NoisyLabelClassifier(model=LogisticRegression())],
    expected_failed_checks=lambda estimator: {} if estimator.model else WEIGHTS_ARE_NO_REPEATS,
)
def test_scikit_learn_s_estimator_checks(estimator, check):
    check(estimator)


def test_the_classifier_works_in_a_pipeline_with_its_defaults():
    train = blobs(300, distance=6).train
    names = np.array(["cat", "dog", "eel"])[train.labels]
    pipeline = make_pipeline(StandardScaler(), NoisyLabelClassifier())
    assert cross_val_score(pipeline, train.inputs.numpy(), names, cv=2).min() > 0.95
    classifier = pickle.loads(pickle.dumps(NoisyLabelClassifier(epochs=2).fit(train.inputs.numpy(), names)))
    assert classifier.transition_.sum(1) == pytest.approx(1)


def test_p_wrong_follows_the_rows_whatever_the_frame_calls_them():
    train = blobs(90, features=3, distance=8).train
    wrong = np.isin(np.arange(90), [4, 20, 71])
    frame = pd.DataFrame(
        train.inputs.numpy(), columns=[*"pqr"], index=pd.Index(range(900, 0, -10), name="key")
    )
    frame = frame.assign(shop="north", id=[*"zyx"] * 30, split=["test", "train"] * 45)
    classifier = NoisyLabelClassifier(epochs=1).fit(frame, (train.labels.numpy() + wrong) % 3)
    assert ((classifier.p_wrong_ > 0.5) == wrong).all()
    assert (classifier.predict(frame) == train.labels.numpy()).all()
    assert classifier.feature_names_in_.tolist() == frame.columns.tolist()


@pytest.mark.parametrize("classes", [[1, 2, 3], ["cat", "dog", "eel"]], ids=str)
def test_a_model_s_class_weight_goes_by_the_caller_s_labels(classes):
    train = blobs(150, features=3, distance=1).train
    inputs, labels = train.inputs.numpy(), np.array(classes)[train.labels]
    model = LogisticRegression(class_weight={classes[0]: 50})
    classifier = NoisyLabelClassifier(model=model).fit(inputs, labels)
    assert (classifier.predict(inputs) == classes[0]).mean() > 0.8
    assert classifier.model_.classes_.tolist() == classes
    agreeing = nlcore.audit(inputs, labels, model=LogisticRegression(class_weight={classes[2]: 1e-6}))
    assert agreeing.record["held_out_accuracy"] > 0.4  # the first two classes are told apart


def test_a_blank_that_only_new_rows_have_is_the_median():
    frame = pd.DataFrame({"a": [0, 1, 2, 30, 40], "b": [5, 3, 1, 2, 4]})
    classifier = NoisyLabelClassifier(**QUICK).fit(frame, [0, 0, 0, 1, 1])
    blank = pd.DataFrame({"a": pd.array([None, 7], "Int64"), "b": [1, np.nan]})
    assert (
        classifier.predict_proba(blank) == classifier.predict_proba(pd.DataFrame({"a": [2, 7], "b": [1, 3]}))
    ).all()


def test_integer_categories_are_no_quantities():
    codes = np.arange(60) % 4
    frame = pd.DataFrame({"plan": pd.Categorical(codes)})
    assert (
        NoisyLabelClassifier(**QUICK | {"epochs": 20}, lr=0.1).fit(frame, codes % 2).score(frame, codes % 2)
        == 1
    )
