"""Decisions that nl writes land on the samples that they were made on, or on none."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nlcore
from nlcore import UsageError
from nlcore.api import ids_of
from nlcore.config import Request, choose
from nlcore.engine import Hardware, load_data
from support import picture_folder, rows_of


def loaded(data, **flags):
    return load_data(choose(Request.of({"data": data, **flags})), Hardware(), purpose="labels")


def decide(data, labels, path, **flags):
    """Writes a file as the review page does. `labels` are by a sample's position."""
    train = loaded(data, **flags).train
    rows = [(ids_of(train)[row], label, train.checksums[row]) for row, label in labels.items()]
    pd.DataFrame(rows, columns=["id", "label", "checksum"]).to_csv(path, index=False)
    return path


def rows(count=12):
    return pd.DataFrame(
        {
            "x": np.arange(count) * 1.5,
            "town": ["Oslo", "Rome"] * (count // 2),
            "label": [*"ab"] * (count // 2),
        }
    )


def test_an_audit_s_files_follow_their_samples_after_a_row_is_inserted(tmp_path):
    right = np.arange(90) % 3
    given_labels = np.where(np.arange(90) % 30 == 7, (right + 1) % 3, right)
    frame = pd.DataFrame(
        8 * np.eye(3)[right] + np.random.default_rng(0).normal(size=(90, 3)), columns=[*"pqr"]
    )
    frame.assign(label=given_labels).to_csv(tmp_path / "a.csv", index=False)
    nlcore.audit(tmp_path / "a.csv", probs=np.eye(3)[right] * 0.85 + 0.05, out=tmp_path / "audit")
    listed = pd.read_csv(tmp_path / "audit/issues.csv")
    listed.assign(label=listed.suggested_label).to_csv(tmp_path / "edited.csv", index=False)
    longer = pd.concat(
        [pd.DataFrame({"p": [0], "q": 0, "r": 8, "label": 2}), frame.assign(label=given_labels)]
    )
    longer.to_csv(tmp_path / "a.csv", index=False)
    for number, decisions in enumerate([tmp_path / "audit/suggestions.csv", tmp_path / "edited.csv"]):
        nlcore.apply(tmp_path / "a.csv", labels=decisions, out=tmp_path / f"{number}.csv")
        assert pd.read_csv(tmp_path / f"{number}.csv").label.tolist() == [2, *right]
        data = loaded(tmp_path / "a.csv", labels=decisions)  # as a run and an audit read it
        assert data.train.labels.tolist() == [2, *right]
        assert "have moved to other rows" in data.notes[-1]


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.data())
def test_in_any_order_of_rows_decisions_change_the_same_samples_even_among_copies(tmp_path_factory, draws):
    values = draws.draw(st.lists(st.tuples(st.integers(0, 3), st.sampled_from("ab")), max_size=8))
    frame = pd.DataFrame([(8, "a"), (9, "b"), (10, "a"), (11, "b"), *values], columns=["x", "label"])
    labels = draws.draw(
        st.dictionaries(st.integers(2, len(frame) - 1), st.sampled_from(["a", "b", ""]), min_size=1)
    )
    path = decide(frame, labels, tmp_path_factory.getbasetemp() / "decisions.csv")
    data = loaded(frame.iloc[draws.draw(st.permutations(range(len(frame))))], labels=path)
    expected = [(x, labels.get(row, label)) for row, (x, label) in enumerate(frame.values.tolist())]
    found = zip(data.train.inputs[:, 0].tolist(), ("ab"[label] for label in data.train.labels), strict=True)
    assert sorted(found) == sorted(pair for pair in expected if pair[1])


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.drop(3),
        lambda frame: frame.assign(x=frame.x.where(frame.index != 3, 99)),
        lambda frame: pd.concat([frame, frame.loc[[3]].assign(label="a")]),
    ],
    ids=["removed", "edited", "copied"],
)
def test_a_decision_whose_sample_is_gone_or_in_doubt_is_refused_and_the_way_out_works(change, tmp_path):
    path = decide(rows(), {3: "a"}, tmp_path / "decisions.csv")
    with pytest.raises(
        UsageError, match=r"1 of the 1 decisions .* '3' in line 2 .* delete the column 'checksum'"
    ):
        loaded(change(rows()), labels=path)
    pd.read_csv(path).drop(columns="checksum").to_csv(path, index=False)
    assert loaded(change(rows()), labels=path).train.labels[3] == 0


def test_a_copy_that_was_left_out_does_not_take_its_twin_with_it_the_next_time(tmp_path):
    frame = pd.concat([rows().loc[[0]], rows()])
    with pytest.raises(UsageError, match="other samples"):
        loaded(rows(), labels=decide(frame, {0: ""}, tmp_path / "decisions.csv"))


def test_a_row_without_a_checksum_is_not_applied_where_the_others_have_moved(tmp_path):
    path = decide(rows(), {3: "a"}, tmp_path / "decisions.csv")
    path.write_text(path.read_text() + "5,a,\n")
    assert loaded(rows(), labels=path).train.labels[[3, 5]].tolist() == [0, 0]
    with pytest.raises(UsageError, match="other samples"):
        loaded(rows()[1:], labels=path)


def test_named_samples_are_checked_and_never_swapped(tmp_path):
    named = rows().assign(id=[f"s{row}" for row in range(12)])
    path = decide(named, {3: "a"}, tmp_path / "decisions.csv")
    relabelled_since = named.assign(label=["b", "a"] * 6)[::-1]
    assert loaded(relabelled_since, labels=path).reviews == {8: 0}
    with pytest.raises(UsageError, match="other samples"):
        loaded(named.assign(id=np.roll(named.id, 1)), labels=path)


def test_a_picture_that_has_taken_another_s_name_is_noticed(tmp_path):
    root = picture_folder(tmp_path / "photos", each=3)
    path = decide(root, {0: "red"}, tmp_path / "decisions.csv")
    assert loaded(root, labels=path, image_size=4).reviews == {0: 0}
    shutil.move(root / "blue/2.png", root / "blue/0.png")
    with pytest.raises(UsageError, match=r"'blue/0\.png' in line 2"):
        nlcore.apply(root, labels=path, out=tmp_path / "new")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv", lambda frame, path: frame.to_csv(path, sep=";", decimal=",", float_format="%.2f")),
        ("a.xlsx", lambda frame, path: frame.to_excel(path, index=False)),
        ("a.jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        ("a.parquet", lambda frame, path: frame.to_parquet(path)),
    ],
)
def test_checksums_hold_in_another_form_and_for_other_inputs(name, write, tmp_path):
    write(rows(), tmp_path / name)
    assert loaded(tmp_path / name, input_column="x").train.checksums == loaded(rows()).train.checksums


def test_features_have_one_checksum_as_an_array_an_archive_a_vector_or_columns(tmp_path):
    features, labels = np.random.default_rng(0).normal(size=(6, 2)), np.arange(6) % 2
    np.savez(tmp_path / "a.npz", x=features, y=labels)
    pd.DataFrame({"embedding": list(features), "label": labels}).to_parquet(tmp_path / "a.parquet")
    columns = pd.DataFrame(features, columns=["p", "q"]).assign(label=labels)
    forms = [
        nlcore.Data(nlcore.Samples(features, labels), "01"),
        tmp_path / "a.npz",
        tmp_path / "a.parquet",
        columns,
    ]
    (checksums,) = {tuple(loaded(form).train.checksums) for form in forms}
    assert len(set(checksums)) == 6


def test_a_consensus_carries_its_checksums(tmp_path):
    frame = rows(30).assign(label=["a", "b", None] * 10)
    nlcore.audit(frame, probs=np.full((30, 2), 0.5), unlabelled="", out=tmp_path / "audit")
    checksums = loaded(frame, unlabelled="").train.checksums
    assert all(
        row["checksum"] == checksums[int(row["id"])] for row in rows_of(tmp_path / "audit/consensus.csv")
    )


@pytest.mark.parametrize("spelling", ["1", "1.0", "[1]"])
def test_a_decision_may_spell_its_class_as_the_data_does(spelling, tmp_path):
    (tmp_path / "a.csv").write_text("x,label\n1,0.0\n2,1.0\n3,0.0\n")
    (tmp_path / "decisions.csv").write_text(f"id,label\n0,{spelling}\n")
    nlcore.apply(tmp_path / "a.csv", labels=tmp_path / "decisions.csv", out=tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text() == "x,label\n1,1.0\n2,1.0\n3,0.0\n"


@pytest.mark.parametrize("first", [20_240_000_001, 1_700_000_000.5, 2**62])
def test_rows_that_differ_only_in_a_long_number_are_no_copies(first, tmp_path):
    frame = rows().assign(x=first + np.arange(12), town="Oslo")
    path = decide(frame, {0: "b"}, tmp_path / "decisions.csv")
    frame[::-1].to_csv(tmp_path / "a.csv", index=False)
    assert loaded(tmp_path / "a.csv", labels=path).reviews == {11: 0}
