import json

import attrs
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import nlcore
from nlcore import Samples, UsageError
from nlcore.runs import ErrorScores, from_probabilities
from support import P0, T0, blobs, close, picture_folder, real_data, rows_of

QUICK = {"train.epochs": 3, "train.lr": 0.02}


def noisy(count=600, classes=3, share=10):
    train = blobs(count, classes, distance=6).train
    labels = train.labels.clone()
    labels[::share] = (labels[::share] + 1) % classes
    return train.inputs.numpy(), labels.numpy(), train.labels.numpy()


def test_the_posterior_reads_the_label_s_column_of_t():
    logits, labels = P0.log().expand(2, 2), torch.tensor([0, 1])
    errors = ErrorScores.of(nlcore.Transition(T0).posterior_logits(logits, labels), labels)
    assert errors.p_wrong.numpy() == close([0.075 / 0.675, 0.15 / 0.325])
    assert errors.replacements.tolist() == [1, 0]


def test_a_noisy_posterior_is_not_taken_for_the_clean_one():
    clean = torch.arange(2000) // 1000
    labels = torch.tensor([0] * 800 + [1] * 200 + [0] * 300 + [1] * 700)
    found = from_probabilities(T0[clean], labels).out_of_fold
    assert found.matrix.numpy() == close(T0, 0.06)
    assert found.logits.exp()[[0, -1]].diagonal().min() > 0.88


@pytest.mark.parametrize("method", [{}, {"estimator": "confident-joint"}, {"utilizer": "ce"}], ids=str)
def test_wrong_labels_are_found_and_put_right(method):
    inputs, labels, clean = noisy()
    found = nlcore.audit(inputs, labels, **method, set=QUICK)
    assert (found.suggested_labels == clean).mean() > 0.98
    assert found.transition == close(0.9 * np.eye(3) + 0.1 * np.roll(np.eye(3), 1, 1), 0.08)
    assert found.warnings == ()


def test_right_labels_get_no_flags_in_a_class_of_six_either():
    train = blobs(sizes=[300, 300, 6], features=384, distance=10).train
    found = nlcore.audit(train.inputs, train.labels)
    assert (found.flagged.sum(), found.warnings) == (0, ())


def test_a_class_that_is_too_small_is_named_and_left_alone():
    inputs, labels, _ = noisy(200)
    names = np.array(["10", "9", "2"], object)[labels]
    names[:3] = "77"
    found = nlcore.audit(inputs, names, set=QUICK)
    assert found.classes == ("2", "9", "10", "77")
    assert not found.flagged[:3].any()
    assert "too small to judge" in found.warnings[0]
    assert found.record["small_classes"] == ["77"]


def test_labels_that_have_nothing_to_do_with_the_inputs_give_a_warning():
    inputs, labels, _ = noisy(300)
    found = nlcore.audit(inputs, np.sort(labels) == 0, set=QUICK)
    assert not found.record["trusted"]
    assert "cannot be trusted" in found.warnings[0]


def test_no_sample_is_judged_by_a_model_that_saw_it_or_its_copy():
    inputs = torch.randn(60, 200, generator=torch.Generator().manual_seed(0)).repeat(3, 1)
    memorising = {"train.epochs": 15, "train.lr": 0.01}
    found = nlcore.audit(inputs, torch.arange(180) % 4, utilizer="ce", set=memorising)
    assert found.record["held_out_accuracy"] < 0.45


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 2)), min_size=1))
def test_folds_keep_groups_whole_and_are_even(pairs):
    groups, labels = torch.tensor(pairs).T
    fold_of = set(zip(groups.tolist(), nlcore.stratified_folds(labels, 5, groups).tolist(), strict=True))
    assert len(fold_of) == len(groups.unique())
    sizes = np.bincount([fold for _, fold in fold_of], minlength=5)
    assert np.ptp(sizes) <= 1


def test_clean_and_test_labels_change_nothing():
    inputs, labels, clean = noisy(100)
    data = nlcore.Data(Samples(inputs, labels, clean=clean), "abc", test=Samples(inputs, clean))
    found = nlcore.audit(data, set=QUICK)
    assert (found.p_wrong == nlcore.audit(inputs, labels, set=QUICK).p_wrong).all()
    assert (len(found.test_issues["id"]), found.record["flag_f1"] > 0.5) == (100, True)


def test_the_files_agree_and_the_suggestions_train(tmp_path):
    root = picture_folder(tmp_path / "pets", ("=1+1", "<script>"), each=20)
    (root / "=1+1/3.png").rename(root / "<script>/moved.png")
    before = {path: path.read_bytes() for path in root.rglob("*.png")}
    found = nlcore.audit(root, backbone="linear", set=QUICK, out=tmp_path / "audit")
    rows = rows_of(tmp_path / "audit/issues.csv")
    assert list(rows[0].values())[:3] == ["<script>/moved.png", "<script>", "'=1+1"]
    assert [row["flagged"] for row in rows] == ["true"] + ["false"] * 39
    assert [float(row["p_wrong"]) for row in rows] == sorted(found.p_wrong, reverse=True)
    assert json.loads((tmp_path / "audit/result.json").read_text())["flagged"] == 1
    assert before == {path: path.read_bytes() for path in root.rglob("*.png")}
    trained = nlcore.run(data=root, labels=tmp_path / "audit/suggestions.csv", backbone="linear", epochs=1)
    assert (trained.classes, trained.record["per_class"]["train"]) == (("<script>", "=1+1"), [20, 20])
    with pytest.raises(UsageError, match="never overwrites"):
        nlcore.audit(root, backbone="linear", out=tmp_path / "audit")
    with pytest.raises(UsageError, match="keeps no model"):
        nlcore.predict(tmp_path / "audit", root)


@attrs.frozen
class Outside:
    clean = np.arange(300) % 3
    labels = np.where(np.arange(300) % 10 == 0, (clean + 1) % 3, clean)
    q = 0.87 * np.eye(3)[clean] + 0.1 * np.eye(3)[(clean + 1) % 3] + 0.01


@pytest.fixture
def texts(tmp_path):
    lines = [f"s{row},some text,{[2, 9, 10][label]}\n" for row, label in enumerate(Outside.labels)]
    (tmp_path / "texts.csv").write_text("id,text,label\n" + "".join(lines))
    return tmp_path / "texts.csv"


def test_outside_probabilities_are_matched_by_order_by_name_and_by_id(texts, tmp_path):
    np.save(tmp_path / "q.npy", Outside.q)
    lines = [f"{q[2]};s{row};{q[0]};{q[1]}\n".replace(".", ",") for row, q in enumerate(Outside.q)]
    (tmp_path / "q.csv").write_text("10;id;2;9\n" + "".join(reversed(lines)))
    for probs in (tmp_path / "q.npy", tmp_path / "q.csv"):
        assert (nlcore.audit(texts, probs=probs).flagged == (Outside.labels != Outside.clean)).all()
    assert (nlcore.audit(None, Outside.labels, probs=Outside.q).suggested_labels == Outside.clean).all()


@pytest.mark.parametrize("order", [[2, 0, 1], [1, 0, 2]])
def test_probabilities_in_another_order_of_classes_give_a_warning(order):
    (warning,) = nlcore.audit(None, Outside.labels, probs=Outside.q[:, order]).warnings
    assert "columns" in warning


def test_two_swapped_columns_among_many_give_a_warning():
    labels = np.arange(300) % 10
    (warning,) = nlcore.audit(None, labels, probs=np.eye(10)[[1, 0, *range(2, 10)]][labels]).warnings
    assert "2 label(s) are mostly taken for one other class, as '0' is for '1'" in warning


@pytest.mark.parametrize(
    ("probs", "message"),
    [
        (Outside.q[1:], "299 x 3 .* 300 samples"),
        (np.log(Outside.q), "not logits"),
        (Outside.q * np.nan, "sample 's0'"),
        ("2,9\n0.5,0.5\n", "no column for the class '10'"),
        ("id,2,9,10\ns0,1,0,0\n", "no row for 299 samples"),
    ],
)
def test_bad_probabilities_are_refused(probs, message, texts, tmp_path):
    if isinstance(probs, str):
        (tmp_path / "q.csv").write_text(probs)
        probs = tmp_path / "q.csv"
    with pytest.raises(UsageError, match=message):
        nlcore.audit(texts, probs=probs)


@pytest.mark.parametrize(
    ("inputs", "labels", "keywords", "message"),
    [
        (np.eye(4), None, {}, "needs their labels"),
        (None, [0, 1], {}, "inputs or probs"),
        (np.eye(4), [0, 1, 0, 1], {}, "at least 10"),
        (np.eye(2), [0.5, 1], {}, "regression"),
        (np.eye(2), np.eye(2), {}, "multi-label"),
        (np.eye(2), ["a", None], {}, "row 1 is missing"),
        (np.eye(2), [0, 1], {"probs": np.eye(2), "utilizer": "gce"}, "would be ignored"),
    ],
)
def test_what_cannot_be_audited_is_refused(inputs, labels, keywords, message):
    with pytest.raises(UsageError, match=message):
        nlcore.audit(inputs, labels, **keywords)


def test_real_human_mistakes_are_found():
    from nl_plugins.data.parquet import Parquet

    path = real_data("NL_TEST_DATA", "cifar10n-dinov2")
    train = Parquet(path=path, label_column="random_label1", clean_column="label").load().train
    found = nlcore.audit(train.inputs[:5000], train.labels[:5000])
    wrong = (train.labels != train.clean)[:5000].numpy()
    assert 2 * (found.flagged & wrong).sum() / (found.flagged.sum() + wrong.sum()) > 0.85


@pytest.mark.parametrize("saved", [False, True], ids=["frame", "file"])
def test_probabilities_may_be_headed_by_their_classes_as_floats(saved, tmp_path):
    labels = np.array([2, 10] * 15)
    probs = pd.DataFrame({10.0: np.where(labels == 10, 0.9, 0.1), 2.0: np.where(labels == 2, 0.9, 0.1)})
    probs.to_csv(tmp_path / "p.csv", index=False)
    found = nlcore.audit(None, labels, probs=tmp_path / "p.csv" if saved else probs)
    assert found.record["held_out_accuracy"] == 1


def test_probabilities_of_a_model_that_trained_on_the_samples_are_not_trusted():
    labels = np.arange(300) % 3
    found = nlcore.audit(None, labels, probs=0.7 * np.eye(3)[labels] + 0.1)
    assert (found.record["trusted"], found.record["estimated_noise_rate"]) == (False, None)
    assert "trained on these samples" in found.warnings[0]
