"""Columns that restate the label, or say when or by whom it was given."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import nlcore
from nl_plugins.data.stretches import worst_stretch
from nlcore import Data, Samples, UsageError
from nlcore.engine.splits import corrupted, with_validation
from support import job_for

ROWS = np.arange(600)
RIGHT = np.random.default_rng(0).integers(3, size=600)
DAYS = pd.Timestamp("2023-01-01") + pd.to_timedelta(ROWS // 2, "D")


def frame_of(labels, **columns):
    features = np.random.default_rng(1).normal(size=(600, 3)) + 5 * np.eye(3)[RIGHT]
    return pd.DataFrame(features, columns=[*"pqr"]).assign(**columns, label=np.array([*"abc"])[labels])


def swapped(where):
    return np.where(where & (RIGHT < 2), 1 - RIGHT, RIGHT)


def notes_of(result):
    return " ".join(result.record["notes"])


@pytest.mark.parametrize("kind", ["number", "category", "finer"])
def test_a_copy_of_the_label_is_left_out(kind):
    labels = np.where(ROWS % 7 == 0, (RIGHT + 1) % 3, RIGHT)
    column = {"number": 10 * labels, "category": np.array([*"xyz"])[labels], "finer": 2 * labels + ROWS % 2}[
        kind
    ]
    found = nlcore.audit(frame_of(labels, outcome=column))
    assert (found.flagged == (labels != RIGHT)).mean() > 0.99
    assert "'outcome' restates 100% of the labels" in notes_of(found)
    # A finer column may be what the label follows from, so a model keeps it.
    kept = job_for(data=frame_of(labels, outcome=column)).splits.data.columns
    assert ("outcome" in kept) == (kind == "finer")


def test_the_only_column_that_tells_stays_and_so_does_a_named_one():
    labels = np.random.default_rng(2).integers(3, size=600)
    assert "plan" in job_for(data=frame_of(labels, plan=labels)).splits.data.columns
    labels = np.where(ROWS % 7 == 0, (RIGHT + 1) % 3, RIGHT)
    assert (
        "plan" in job_for(data=frame_of(labels, plan=labels), input_column="p,q,r,plan").splits.data.columns
    )


@pytest.mark.parametrize("name", ["created", "timestamp", "vendor"])
def test_a_badly_labelled_stretch_is_a_finding(name):
    bad = (ROWS >= 200) & (ROWS < 350)
    column = {
        "created": DAYS,
        "timestamp": 1.7e9 + 40_000 * ROWS,
        "vendor": np.where(bad, "z", np.array([*"xy"])[ROWS % 2]),
    }[name]
    found = nlcore.audit(frame_of(swapped(bad), **{name: column}))
    assert (found.flagged == (swapped(bad) != RIGHT)).mean() > 0.99
    listed = found.findings["id"][found.findings["kind"] == "stretch"].astype(int)
    assert len(np.setxor1d(listed, ROWS[bad])) <= 10
    assert f"'{name}'" in notes_of(found)
    assert "badly labelled" in notes_of(found)


def test_a_date_of_birth_is_a_fact_about_the_sample():
    found = nlcore.audit(frame_of(swapped((ROWS >= 200) & (ROWS < 350)), birth_date=DAYS))
    assert "badly labelled" not in notes_of(found)


def test_evenly_spread_mistakes_name_no_column():
    found = nlcore.audit(frame_of(swapped(ROWS % 5 == 0), created=DAYS, source=np.array([*"xyz"])[ROWS % 3]))
    assert [note for note in found.record["notes"] if not note.startswith("The features")] == []


def test_a_lasting_change_is_a_rule_that_holds_in_the_next_year(tmp_path):
    frame = frame_of(np.where((ROWS >= 440) & (RIGHT == 0), 1, RIGHT), created=DAYS)
    result = nlcore.run(data=frame, epochs=2, out=tmp_path / "run")
    assert "new rule" in notes_of(result)
    assert result.issues["flagged"].sum() < 6
    new = frame[RIGHT == 0][:20].drop(columns="label").assign(created="2024-01-15")
    predicted = nlcore.predict(result, new)
    assert set(predicted.labels) == {"b"}
    nlcore.export(tmp_path / "run", out=tmp_path / "m.onnx")
    inputs = {name: new[[name]].to_numpy(np.float32) for name in "pqr"} | {
        "created": np.float32([[8780, 1, 0, 0]] * 20)
    }
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, inputs)[0]
    assert exported == pytest.approx(predicted.probabilities, abs=1e-4)


def test_a_stretch_s_ends_by_hand():
    stretch = worst_stretch(np.arange(200.0), (np.arange(200) >= 53) & (np.arange(200) <= 87))
    assert (stretch.first, stretch.last, stretch.excess.inside, stretch.excess.outside) == (53, 87, 1, 0)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(0.01, 0.5), st.integers(0, 999))
def test_chance_makes_no_stretch(rate, seed):
    assert worst_stretch(np.arange(500.0), np.random.default_rng(seed).random(500) < rate) is None


@pytest.mark.parametrize(
    "column",
    [DAYS, DAYS.strftime("%d.%m.%Y"), ROWS, 1_700_000_000_000 + ROWS, [f"{4.5 * row:,}" for row in ROWS]],
)
def test_the_latest_rows_are_held_out(column):
    frame = frame_of(RIGHT, when=column).sample(frac=1, random_state=0)
    splits = job_for(data=frame.reset_index(drop=True), time_column="When").splits
    assert sorted(frame.index[splits.validation_rows]) == [*range(540, 600)]


def test_the_latest_are_predicted_from_the_earlier_alone():
    result = nlcore.run(data=frame_of(swapped(ROWS >= 540), when=DAYS), time_column="when", epochs=2)
    assert result.record["validation_accuracy"] == pytest.approx((RIGHT[540:] == 2).mean(), abs=0.04)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.where(ROWS == 7, np.nan, ROWS), "is blank"),
        (["Q1", "Q2"] * 300, "'Q1'.*a number"),
        (2024, "one value"),
    ],
)
def test_a_column_that_cannot_order_the_rows_is_refused(column, message):
    with pytest.raises(UsageError, match=message):
        job_for(data=frame_of(RIGHT, when=column), time_column="when")


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3)), min_size=20, max_size=60), st.floats(0.05, 0.9)
)
def test_the_held_out_rows_are_the_latest_whose_labels_also_train(pairs, fraction):
    times, labels = torch.tensor([(0, 0), (0, 1), *pairs]).T
    data = Data(Samples(torch.zeros(len(times), 1), labels, times=times), range(4))
    splits = with_validation(corrupted(data, None, 0), fraction, 0)
    held_out, trained = splits.validation_rows, splits.train_rows
    assert len(held_out) <= round(fraction * len(times))
    assert torch.isin(labels[held_out], labels[trained]).all()
    comparable = trained[torch.isin(labels[trained], labels[held_out])]
    assert (times[held_out, None] >= times[comparable]).all()


@pytest.mark.parametrize("kind", ["partly blank", "one-hot"])
def test_a_part_of_the_label_is_left_out_of_an_audit(kind):
    labels = np.where(ROWS % 7 == 0, (RIGHT + 1) % 3, RIGHT)
    columns = {f"is_{name}": labels == index for index, name in enumerate("abc")}
    if kind == "partly blank":
        columns = {"outcome": np.where(ROWS % 3 == 0, np.nan, labels)}
    assert (nlcore.audit(frame_of(labels, **columns)).flagged == (labels != RIGHT)).mean() > 0.99


@pytest.mark.parametrize("where", ["start", "careless end", "two dates"])
def test_stretches_that_are_no_new_rule(where):
    labels, columns = swapped(ROWS < 120), {"created": DAYS}
    if where == "careless end":
        labels = np.where(ROWS >= 500, np.random.default_rng(3).integers(3, size=600), RIGHT)
    elif where == "two dates":
        labels = swapped((ROWS >= 200) & (ROWS < 350))
        columns["due"] = DAYS + pd.to_timedelta(ROWS * 7 % 19, "D")
    found = nlcore.audit(frame_of(labels, **columns))
    assert "new rule" not in notes_of(found)
    assert (found.flagged == (labels != RIGHT)).mean() > 0.98


def test_a_season_that_recurs_is_learned():
    days = pd.Timestamp("2022-01-01") + pd.to_timedelta(ROWS * 690 // 600, "D")
    frame = frame_of(np.where(days.month.isin([6, 7, 8]), 2, RIGHT), created=days)
    result = nlcore.run(data=frame, epochs=2)
    assert "badly labelled" not in notes_of(result)
    new = frame[RIGHT == 0][:20].drop(columns="label")
    assert [
        set(nlcore.predict(result, new.assign(created=day)).labels) for day in ("2024-07-10", "2024-02-10")
    ] == [{"c"}, {"a"}]


def test_a_model_keeps_a_source():
    sources = np.array([*"xyz"])[ROWS % 3]
    data = job_for(data=frame_of(np.where(sources == "z", 2, RIGHT), source=sources)).splits.data
    assert "source" in data.columns
    assert "`nl audit` leaves the column out" in " ".join(data.notes)
