"""The default run and audit on awkward data, and what they say when they cannot help."""

import json
import pickle

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import nlcore
from nl_plugins.strategies.model_selection import lead, winner_of
from nlcore import Data, NoisyLabelClassifier, Samples, UsageError
from support import blobs, interrupted, same_weights


def flipped(data, rate):
    """The inputs, the labels with that share moved to another class, and which those are."""
    generator, clean, classes = np.random.default_rng(0), data.train.labels.numpy(), len(data.classes)
    wrong = generator.random(len(clean)) < rate
    return (
        data.train.inputs.numpy(),
        (clean + wrong * generator.integers(1, classes, len(clean))) % classes,
        wrong,
    )


def said(warnings, words):
    return any(words in warning for warning in warnings)


@pytest.fixture(scope="module")
def noisy():
    return flipped(blobs(600, distance=4), 0.3)


def test_a_run_and_an_audit_give_one_answer_even_once_the_network_has_memorised(tmp_path):
    inputs, labels, wrong = flipped(blobs(600, features=100, distance=6), 0.4)
    np.savetxt(tmp_path / "identity.csv", np.eye(3), delimiter=",")
    audit, data = nlcore.audit(inputs, labels), Data(Samples(inputs, labels), range(3))
    memorised = nlcore.run(
        data=data, estimator=f"fixed:{tmp_path}/identity.csv", lr=0.01, set={"validation.keep": "last"}
    )
    asking = nlcore.run(data=data, utilizer="ce", predictor="panel", lr=0.01, set={"validation.keep": "last"})
    for result in (nlcore.run(data=data, epochs=1), asking):
        assert result.issues["p_wrong"].tolist() == audit.p_wrong[audit.ranking].tolist()
        assert result.issues["id"].tolist() == [*map(str, audit.ranking)]
    assert f1_score(wrong, audit.flagged) > 0.98
    assert said(memorised.record["warnings"], "is memorising")


def test_nearly_half_the_labels_of_two_classes_are_found():
    inputs, labels, wrong = flipped(blobs(2250, 2, distance=6), 0.45)
    assert f1_score(wrong, nlcore.audit(inputs, labels).flagged) > 0.97


def test_a_rare_class_neither_takes_over_nor_is_lost():
    inputs, labels, wrong = flipped(blobs(sizes=[3000, 10], distance=7), 0.01)
    audit = nlcore.audit(inputs, labels)
    assert (audit.flagged == wrong).all()
    assert audit.record["trusted"]
    assert said(audit.warnings, "'1'")


def test_overlap_is_not_taken_for_noise():
    train = blobs(1500, distance=1.6).train
    audit = nlcore.audit(train.inputs, train.labels)
    assert audit.record["held_out_accuracy"] < 0.85
    assert audit.flagged.mean() < 0.02


def test_where_overlap_cannot_be_told_from_noise_it_says_so():
    inputs, labels, _ = flipped(blobs(600, 2, distance=1), 0.2)
    assert said(nlcore.audit(inputs, labels).warnings, "neither can be told from noise")


@pytest.mark.parametrize("model", [None, LogisticRegression()])
def test_repeated_rows_do_not_vouch_for_their_labels(model):
    inputs, labels, wrong = flipped(blobs(150, distance=5), 0.15)
    audit = nlcore.audit(np.tile(inputs, (20, 1)), np.tile(labels, 20), model=model)
    once = f1_score(wrong, nlcore.audit(inputs, labels, model=model).flagged)
    assert f1_score(np.tile(wrong, 20), audit.flagged) > max(0.75, once - 0.05)


@pytest.mark.parametrize("method", [{}, {"utilizer": "ce"}])
def test_random_labels_get_a_warning_in_the_result_and_on_the_page(method, tmp_path):
    generator = np.random.default_rng(0)
    data = Data(Samples(generator.normal(size=(900, 5)), generator.integers(0, 3, 900)), range(3))
    nlcore.run(data=data, epochs=2, out=tmp_path, **method)
    assert said(json.loads((tmp_path / "result.json").read_text())["warnings"], "near chance")
    assert "near chance" in (tmp_path / "report.html").read_text()


def test_a_class_that_the_model_never_predicts_is_named():
    result = nlcore.run(data=blobs(sizes=[400, 10], distance=0.1), utilizer="ce", backbone="linear")
    assert said(result.record["warnings"], "never predicts '1'")


def test_timestamps_and_codes_for_missing_do_no_harm():
    result = nlcore.run(data="problem:coded-columns", epochs=2)
    assert result.test_accuracy > 0.91
    assert result.record["flag_f1"] > 0.85


def test_identical_rows_train():
    data = Data(Samples(np.ones((300, 4)), np.arange(300) % 2), range(2))
    assert said(nlcore.run(data=data).record["warnings"], "near chance")


def test_an_ordinary_models_probabilities_give_the_share_of_wrong_labels_and_fewer_of_them():
    data = blobs(1500, distance=2.5)
    inputs, labels, wrong = flipped(data, 0.16)
    q = cross_val_predict(LogisticRegression(), inputs, labels, method="predict_proba")
    audit = nlcore.audit(None, labels, probs=q)
    assert audit.p_wrong.mean() == pytest.approx(wrong.mean(), rel=0.2)
    assert (audit.suggested_labels != data.train.labels.numpy()).sum() < wrong.sum() / 2
    # Even mistakes add nothing to the order of the label's own probability.
    assert (np.diff(q[np.arange(1500), labels].astype(np.float32)[audit.ranking]) >= 0).all()


def test_probabilities_may_have_a_class_that_no_sample_has(tmp_path):
    labels = np.arange(60) % 2
    q = np.c_[0.1 + 0.7 * np.eye(2)[labels], np.full(60, 0.1)]
    labels[0] = 1
    np.savetxt(tmp_path / "q.csv", q, delimiter=",", header="a,b,unused", comments="")
    audit = nlcore.audit(None, np.array(["a", "b"])[labels], probs=tmp_path / "q.csv")
    assert audit.ranking[0] == 0


def test_a_model_of_ones_own_reads_its_own_inputs():
    generator, clean = np.random.default_rng(0), np.arange(200) % 2
    words = [["fur", "purr", "paw"], ["wing", "beak", "nest"]]
    texts = [" ".join([*generator.choice(words[k], 4), f"w{row % 60}"]) for row, k in enumerate(clean)]
    labels, model = (
        np.array(["cat", "bird"])[clean ^ (np.arange(200) < 20)],
        make_pipeline(CountVectorizer(), LogisticRegression()),
    )
    assert nlcore.audit(texts, labels, model=model).flagged.tolist() == [True] * 20 + [False] * 180
    fitted = pickle.loads(pickle.dumps(NoisyLabelClassifier(model=model).fit(texts, labels)))
    assert fitted.predict(["purr paw", "beak"]).tolist() == ["cat", "bird"]
    assert fitted.p_wrong_[:20].min() > 0.5


def test_a_model_that_cannot_serve_or_would_be_ignored_is_refused(noisy):
    with pytest.raises(UsageError, match="predict_proba"):
        nlcore.audit(*noisy[:2], model=LinearSVC())
    with pytest.raises(UsageError, match="epochs would be ignored"):
        NoisyLabelClassifier(model=LogisticRegression(), epochs=3).fit(*noisy[:2])


@pytest.mark.parametrize("most_dense", [2**26, 10])
def test_sparse_inputs_work_at_any_size(noisy, most_dense, monkeypatch):
    monkeypatch.setattr("nlcore.runs.outside._MOST_DENSE", most_dense)
    inputs, labels, wrong = sparse.coo_matrix(noisy[0]), *noisy[1:]
    audit, model = nlcore.audit(inputs, labels), NoisyLabelClassifier().fit(inputs, labels)
    assert f1_score(wrong, audit.flagged) > 0.95
    assert f1_score(wrong, model.predict(inputs) != labels) > 0.95
    assert (audit.record["model"] is None) == (most_dense > 10)


def test_a_rival_must_be_ahead_by_more_than_chance():
    def hits(count, wrong):
        return torch.arange(count) >= wrong

    assert lead(hits(100, 1), hits(100, 10)) == 3
    assert winner_of({"favourite": hits(100, 4), "rival": hits(100, 0)}, "favourite", 2) == "favourite"
    assert winner_of({"favourite": hits(100, 5), "rival": hits(100, 0)}, "favourite", 2) == "rival"


def test_the_run_says_who_won_and_its_model_opens_again(noisy, tmp_path):
    data = Data(Samples(*noisy[:2]), range(3))
    result = nlcore.run(data=data, epochs=4, out=tmp_path / "whole")
    assert said(result.record["notes"], "The model is the panel. Agreement with 60 held-out labels")
    assert nlcore.load(tmp_path / "whole").model(data.train.inputs).equal(result.model(data.train.inputs))
    resumed = nlcore.resume(interrupted(2, data=data, epochs=4, out=tmp_path / "broken"), data=data)
    assert same_weights(resumed, result)


def test_a_method_that_trails_plain_training_gives_way_and_says_so(tmp_path):
    np.savetxt(tmp_path / "t.csv", np.roll(np.eye(3), 1, 1), delimiter=",")
    result = nlcore.run(
        data=blobs(600), strategy="auto", estimator=f"fixed:{tmp_path}/t.csv", backbone="mlp", epochs=5
    )
    assert result.test_accuracy > 0.95
    assert said(result.record["warnings"], "trails plain training")


def test_a_named_backbone_is_the_model(noisy):
    result = nlcore.run(data=Data(Samples(*noisy[:2]), range(3)), backbone="linear", epochs=2)
    assert [type(network) for network in result.model.networks] == [nlcore.Network]


def test_copies_among_the_held_out_labels_do_not_hand_the_win_to_a_network_that_memorises():
    result = nlcore.run(data="problem:repeated-rows", epochs=10)
    assert said(result.record["notes"], "The model is the panel.")
    assert result.test_accuracy > 0.96


def test_a_network_that_is_far_behind_the_panel_says_so():
    result = nlcore.run(data="problem:coded-columns", backbone="linear", epochs=1)
    assert said(result.record["warnings"], "where the run's predictor does")
