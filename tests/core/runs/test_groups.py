"""The rows of one group share a fold and a side of the validation split."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

import nlcore
from nlcore import Data, NoisyLabelClassifier, Samples, UsageError
from nlcore.api import merged_groups
from nlcore.engine.splits import corrupted, with_validation
from support import job_for

PATIENTS, VISITS = 60, 8
GROUPS = np.arange(PATIENTS).repeat(VISITS)
WRONG = GROUPS < 6
LABELS = GROUPS % 2 ^ WRONG
UNSEARCHED = {"validation.near_copies": False}


@pytest.fixture(scope="module")
def visits():
    generator = np.random.default_rng(0)
    patients = generator.normal(size=(PATIENTS, 12)) + 6 * np.eye(12)[0] * (np.arange(PATIENTS) % 2)[:, None]
    return (patients[GROUPS] + 0.2 * generator.normal(size=(len(GROUPS), 12))).astype(np.float32)


def frame_of(visits, **columns):
    return pd.DataFrame(visits).add_prefix("f").assign(**columns)


def test_patients_are_found_by_their_rows_alone(visits):
    assert nlcore.audit(visits, LABELS, set=UNSEARCHED).flagged[WRONG].mean() < 0.3
    assert nlcore.audit(visits, LABELS).flagged[WRONG].mean() > 0.8


@pytest.mark.parametrize("way", ["array", "frame", "column", "noticed", "npz"])
def test_an_audit_finds_wrongly_labelled_patients(way, visits, tmp_path):
    if way in ("array", "frame"):
        inputs = frame_of(visits, site=["a", "b"] * 240) if way == "frame" else visits
        found = nlcore.audit(inputs, LABELS, groups=[f"P{group}" for group in GROUPS], set=UNSEARCHED)
    elif way == "column":
        found = nlcore.audit(frame_of(visits, Ward=GROUPS, label=LABELS), group_column="ward", set=UNSEARCHED)
    elif way == "noticed":
        found = nlcore.audit(frame_of(visits, patient_id=GROUPS, label=LABELS), set=UNSEARCHED)
        assert "Rows with one patient_id form a group" in " ".join(found.record["notes"])
    else:
        np.savez(tmp_path / "d.npz", x=visits, y=LABELS, patient=GROUPS)
        found = nlcore.audit(tmp_path / "d.npz", group_column="patient", set=UNSEARCHED)
    assert WRONG[found.ranking[: WRONG.sum()]].mean() > 0.8


def test_networks_in_folds_cannot_recognise_a_patient(visits):
    mixed, apart = (
        nlcore.audit(visits, LABELS, groups=groups, backbone="mlp", set=UNSEARCHED)
        for groups in (None, GROUPS)
    )
    assert apart.record["held_out_accuracy"] <= 0.9 < 0.98 < mixed.record["held_out_accuracy"]


@pytest.mark.parametrize("model", [None, KNeighborsClassifier(7)], ids=["own", "neighbours"])
def test_the_classifier_takes_groups(model, visits):
    fitted = NoisyLabelClassifier(model=model, epochs=None if model else 1).fit(visits, LABELS, groups=GROUPS)
    assert (fitted.p_wrong_[WRONG] > 0.5).mean() > 0.6


def test_the_column_is_no_feature_and_predict_does_without_it(visits):
    result = nlcore.run(data=frame_of(visits, ward=GROUPS, label=LABELS), group_column="ward", epochs=1)
    assert len(nlcore.predict(result, frame_of(visits)).labels) == len(visits)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 2)), max_size=80), st.integers(0, 9))
def test_validation_takes_whole_groups(more, seed):
    groups, labels = torch.tensor([(group, group % 2) for group in range(12)] + more).T
    data = Data(Samples(torch.zeros(len(labels), 1), labels), range(3))
    splits = with_validation(corrupted(data, None, seed), 0.3, seed, groups)
    assert len(splits.validation_rows)
    assert not torch.isin(groups[splits.validation_rows], groups[splits.train_rows]).any()


def test_copies_link_groups():
    merged = merged_groups(torch.tensor([0, 0, 2, 3, 4]), torch.tensor([7, 8, 8, 9, 9]))
    assert merged.tolist() == [0, 0, 0, 1, 1]


def test_a_blank_is_a_group_of_its_own_and_1_0_is_1():
    samples = Samples(np.zeros((5, 1)), [0] * 5, groups=["", None, "1", 1.0, float("nan")])
    assert samples.groups.tolist() == [0, 1, 2, 2, 3]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"group_column": "site"}, "2 group"),
        ({"group_column": "wrd"}, "ward"),
        ({"group_column": "ward", "input_column": ["ward", "f0"]}, "holds the groups"),
    ],
)
def test_groups_that_cannot_serve_are_refused(flags, message, visits):
    with pytest.raises(UsageError, match=message):
        job_for(data=frame_of(visits, ward=GROUPS, site=GROUPS % 2, label=LABELS), **flags)


def test_labels_that_no_other_group_predicts_are_not_all_flagged(visits):
    labels = np.random.default_rng(0).integers(3, size=PATIENTS)[GROUPS]
    found = nlcore.audit(visits, labels, groups=GROUPS)
    assert (found.flagged.sum(), found.record["trusted"]) == (0, False)


def test_a_session_s_id_gives_the_groups_and_is_no_feature(visits):
    data = job_for(data=frame_of(visits, session_id=GROUPS, label=LABELS)).splits.data
    assert (len(data.train.groups.unique()), "session_id" in data.columns) == (PATIENTS, False)


def test_patients_are_found_though_some_strays_meet_and_differ_in_label(visits):
    generator = np.random.default_rng(1)
    strays = generator.normal(size=(12, 12)).repeat(2, 0) + 0.2 * generator.normal(size=(24, 12))
    found = nlcore.audit(np.vstack([visits, strays]), np.append(LABELS, np.arange(24) % 2))
    assert found.flagged[: len(WRONG)][WRONG].mean() > 0.8
