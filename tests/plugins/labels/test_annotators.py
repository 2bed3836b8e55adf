"""Several annotators' answers."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr

import nlcore
from nl_plugins.labels import annotators
from nl_plugins.noise.annotators import Annotators
from nlcore import Answers, UsageError
from support import blobs, close, rows_of


def crowd_on(data, **options):
    torch.manual_seed(0)
    noise = Annotators(**options)
    answers = noise.corrupt(data).answers
    wide = torch.full((len(data.train), noise.count), -1).index_put_(
        (answers.rows, answers.annotators), answers.labels
    )
    return wide.numpy(), 1 - noise.error_rates(len(data.classes)).numpy()


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.lists(st.integers(-1, 3), min_size=4, max_size=4), min_size=1, max_size=6))
def test_the_majority_is_the_first_of_the_commonest_answers(table):
    expected = [max(range(4), key=row.count) if max(row) >= 0 else -1 for row in table]
    assert Answers.wide(table).majority(len(table)).tolist() == expected


def test_an_answer_s_column_is_counted_from_the_others_and_shrunk_towards_the_expected():
    # One annotator says 0, 0, 1 and 1 of samples whose classes are surely 0, 0, 0 and 1.
    counts, accuracy, common = annotators._counted(Answers.wide([0, 0, 1, 1]), torch.eye(2)[[0, 0, 0, 1]])
    assert common.numpy() == close([[3.5 / 5, 1.5 / 5], [0.5 / 3, 2.5 / 3]])
    assert accuracy.numpy() == close([(3 + 4 * 0.75) / 8])
    assert (counts.own[0].tolist(), counts.seen[0].tolist()) == ([1, 0], [2, 1])
    # Its other answers give a skill of 5/7, which is a seventh of the way from the usual 3/4 to guessing.
    expected = torch.tensor([0.7, 1 / 6]) * 6 / 7 + 1 / 14
    assert counts.columns(2)[0].numpy() == close((torch.tensor([1, 0]) + 2 * expected) / torch.tensor([4, 3]))


@pytest.mark.parametrize("echo", [0, 0.3])
def test_the_planted_share_of_echoes_is_found(echo):
    torch.manual_seed(0)
    clean = torch.arange(3000) % 3
    first, second = (torch.where(torch.rand(3000) < 0.3, (clean + 1) % 3, clean) for _ in range(2))
    answers = Answers.wide(torch.stack([first, torch.where(torch.rand(3000) < echo, first, second)], 1))
    found = annotators.pool(answers, 3000, 3, 8 * torch.eye(3)[clean])
    assert found.error_correlation == pytest.approx(echo, abs=0.05)
    assert found.matrix[0].numpy() == close([0.7, 0.3, 0], 0.05)


def test_annotators_are_ranked_and_the_consensus_beats_the_answers_alone_as_they_do_the_majority():
    data = blobs(1500, 4, distance=2.5)
    answers, skills = crowd_on(data, rate=0.3)
    found, clean = nlcore.audit(data.train.inputs, answers), data.train.labels.numpy()
    assert spearmanr(found.annotators["accuracy"], skills)[0] > 0.9
    assert found.annotators["labels"].tolist() == (answers >= 0).sum(0).tolist()
    votes, right = Answers.wide(answers), found.suggested_labels == clean
    alone, majority = (
        (each.numpy() == clean).mean()
        for each in (annotators.pool(votes, 1500, 4).labels, votes.majority(1500))
    )
    assert right.mean() - 0.05 > alone > majority + 0.05
    assert found.confidence.mean() == pytest.approx(right.mean(), abs=0.02)
    assert right[found.confidence.argsort()[:100]].mean() < 0.75


def sheet(count=120):
    data = blobs(count)
    answers, _ = crowd_on(data, count=4, guessing=0.25)
    answers[5] = -1
    frame = pd.DataFrame(data.train.inputs.numpy().round(3)).add_prefix("x")
    frame.insert(0, "key", [f"s{row}" for row in range(count)])
    names = np.array(["ant", "bee", "cat", None])[answers]
    return frame.join(pd.DataFrame(names, columns=[*"abcd"])), answers, data


def test_wide_long_and_array_give_one_result(tmp_path):
    wide, answers, data = sheet()
    long = wide.melt([*wide.columns[:9]], var_name="who", value_name="said").sample(frac=1, random_state=0)
    wide.to_csv(tmp_path / "wide.csv", index=False)
    long.to_parquet(tmp_path / "long.parquet")
    first = nlcore.audit(tmp_path / "wide.csv", label_column="a,b, C,d", id_column="key", out=tmp_path / "w")
    nlcore.audit(
        tmp_path / "long.parquet",
        label_column="said",
        annotator_column="who",
        id_column="key",
        out=tmp_path / "l",
    )
    assert rows_of(tmp_path / "w/annotators.csv") == rows_of(tmp_path / "l/annotators.csv")
    ours, theirs = ({row["id"]: row for row in rows_of(tmp_path / name / "consensus.csv")} for name in "wl")
    for key, row in ours.items():
        assert (row["label"], row["answers"]) == (theirs[key]["label"], theirs[key]["answers"])
        assert float(row["confidence"]) == pytest.approx(float(theirs[key]["confidence"]), abs=1e-3)
    assert (first.labels[5], ours["s5"]["answers"], first.flagged[5]) == ("", "0", False)
    assert first.suggested_labels[5] == ["ant", "bee", "cat"][data.train.labels[5]]
    np.savez(tmp_path / "a.npz", x=wide.iloc[:, 1:9].to_numpy(), y=answers)
    assert nlcore.audit(tmp_path / "a.npz").p_wrong == pytest.approx(first.p_wrong, abs=1e-3)


def test_a_single_label_method_trains_on_the_consensus_and_predicts_a_long_file(tmp_path):
    wide, _, data = sheet()
    wide["right"] = np.array(["ant", "bee", "cat"])[data.train.labels]
    long = wide.melt([*wide.columns[:9], "right"], var_name="who", value_name="label").dropna()
    result = nlcore.run(
        data=long,
        annotator_column="who",
        id_column="key",
        clean_column="right",
        utilizer="ce",
        epochs=2,
        out=tmp_path / "r",
    )
    assert result.noise_rate == pytest.approx(1 - result.record["consensus_accuracy"])
    assert result.noise_rate < 0.05 < np.mean(result.issues["flagged"])
    assert len(rows_of(tmp_path / "r/annotators.csv")) == 4
    assert len(nlcore.predict(tmp_path / "r", long).ids) == 119


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (
            "id,x,who,label\n1,0,,a\n2,1,p,b\n",
            {"annotator_column": "who"},
            "annotator in line 2 .* is missing",
        ),
        ("x,who,label\n0,p,a\n1,p,b\n", {"annotator_column": "who"}, "Name --id-column"),
        ("id,x,who,label\n1,0,p,a\n1,0,q,b\n", {}, "--annotator-column"),
        ("id,x,who,label,split\n1,0,p,a,train\n1,0,q,b,test\n", {"annotator_column": "who"}, "in two splits"),
        ("x,a,b\n0,p,q\n1,q,p\n", {"label_column": "a,c"}, "no column 'c'"),
    ],
)
def test_what_is_unclear_is_refused(rows, flags, message, tmp_path):
    (tmp_path / "a.csv").write_text(rows)
    with pytest.raises(UsageError, match=message):
        nlcore.run(data=tmp_path / "a.csv", **flags)


def test_one_hot_and_multi_label_targets_are_no_annotators():
    generator = np.random.default_rng(0)
    for labels in (np.eye(3, dtype=int)[np.arange(60) % 3], generator.integers(0, 2, (60, 3))):
        with pytest.raises(UsageError, match="multi-label"):
            nlcore.audit(generator.random((60, 2)), labels)
    binary = (np.arange(60) % 2)[:, None] ^ (generator.random((60, 3)) < 0.2)
    assert len(nlcore.audit(generator.random((60, 2)), binary).annotators["accuracy"]) == 3


@pytest.mark.parametrize("clicked", [0, 2])
def test_an_annotator_who_always_clicks_one_class_counts_for_nothing(clicked):
    train = blobs(300, distance=5).train
    found = nlcore.audit(train.inputs, np.c_[train.labels, np.full(300, clicked)])
    assert (found.suggested_labels == train.labels.numpy()).mean() > 0.98
    assert found.annotators["accuracy"] == close([1, 1 / 3], 0.03)


def test_a_class_that_nobody_gave_must_be_likelier_than_not():
    answers, p = (
        Answers.wide([[0, 1], [0, 1], [-1, -1]]),
        [[0.2, 0.35, 0.45], [0.2, 0.2, 0.6], [0.3, 0.3, 0.4]],
    )
    consensus = nlcore.Consensus(
        torch.tensor(p).log(), torch.zeros(3), answers, torch.zeros(2), torch.eye(3), 0
    )
    assert consensus.labels.tolist() == [1, 2, 2]


def test_answers_flag_a_small_class_too_and_no_warning_denies_it():
    train = blobs(sizes=[60, 60], distance=6).train
    answers = train.labels.unsqueeze(1).repeat(1, 3)
    answers[0, :2] = 2
    assert not any("none of theirs" in warning for warning in nlcore.audit(train.inputs, answers).warnings)
