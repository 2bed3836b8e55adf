"""Intervals from reviews of the first rows of `random_check.csv`."""

import attrs
import numpy as np
import pandas as pd
import pytest
import torch

import nlcore
from nlcore import Data, Samples
from nlcore.runs.intervals import share_interval
from support import blobs, close


def test_without_covariates_it_is_wilson_s_interval():
    # 20 of 100: the centre is (0.2 + 0.019207) / 1.038415, and the radius 1.96 sqrt(0.0016 + 0.000096) / 1.038415.
    outcomes, rows = torch.arange(100) < 20, torch.arange(100)
    assert share_interval(outcomes, rows, torch.zeros(10**7, 0)) == close([0.1334, 0.2888])
    assert share_interval(outcomes, rows, torch.zeros(100, 0)) == (0.2, 0.2)


@pytest.mark.parametrize(
    ("rate", "misses", "most_width"), [(0.3, 0.03, 0.55), (0.3, 0.5, 1), (0.03, 0.01, 1)]
)
def test_it_covers_the_truth_and_a_good_model_narrows_it(rate, misses, most_width):
    generator = torch.Generator().manual_seed(0)
    wrong = torch.rand(5000, generator=generator) < rate
    predicted = (wrong ^ (torch.rand(5000, generator=generator) < misses)).float().unsqueeze(1)
    draws = [torch.randperm(5000, generator=generator)[:100] for _ in range(400)]
    own, plain = (
        torch.tensor([share_interval(wrong[rows], rows, covariates) for rows in draws])
        for covariates in (predicted, predicted[:, :0])
    )
    assert ((own[:, 0] <= wrong.double().mean()) & (wrong.double().mean() <= own[:, 1])).float().mean() > 0.92
    assert own.diff().mean() <= most_width * 1.01 * plain.diff().mean()


@pytest.fixture(scope="module")
def noisy():
    """A fifth of both splits' labels are wrong. Beside the data, the right label of each id."""
    data = blobs(600, distance=5)
    train, test = (
        Samples(each.inputs, (each.labels + (torch.arange(len(each)) % 5 == 0)) % 3)
        for each in (data.train, data.test)
    )
    right = {str(row): label for row, label in enumerate(data.train.labels.tolist())}
    right |= {f"test/{row}": label for row, label in enumerate(data.test.labels.tolist())}
    return Data(train, range(3), test=test), right, data.test


def filled(order, right, count, path):
    sheet = pd.DataFrame(order)
    sheet["label"] = [str(right[name]) if row < count else "" for row, name in enumerate(sheet["id"])]
    sheet.to_csv(path, index=False)
    return path


def test_a_filled_in_file_gives_both_intervals_to_audits_and_runs(noisy, tmp_path):
    data, right, clean_test = noisy
    first = nlcore.audit(data, out=tmp_path / "audit")
    assert (first.record["noise_rate_interval"], first.record["test_accuracy_interval"]) == (None, None)
    order = pd.read_csv(tmp_path / "audit/random_check.csv", dtype=str)
    assert (sorted(order["id"]), (order["split"] == "test").sum()) == (sorted(right), 500)
    path = filled(order, right, 200, tmp_path / "checked.csv")
    audit, run = nlcore.audit(data, labels=path), nlcore.run(data=data, labels=path, epochs=2)
    assert audit.record["samples"] == 600  # a blank leaves no sample out
    accuracy = (run.model(clean_test.inputs).argmax(1) == clean_test.labels).float().mean()
    for record in (audit.record, run.record):
        low, high = record["noise_rate_interval"]
        assert 0.15 < low < 0.2 < high < 0.25
    low, high = run.record["test_accuracy_interval"]
    assert run.test_accuracy < 0.9 < low <= accuracy <= high


def test_reviews_of_the_suspects_give_no_interval(noisy, tmp_path):
    data, right, _ = noisy
    first = nlcore.audit(data)
    path = filled({"id": np.array(first.ids)[first.ranking][:200]}, right, 200, tmp_path / "suspects.csv")
    assert nlcore.audit(data, labels=path).record["noise_rate_interval"] is None


def test_a_review_does_not_score_the_model_that_it_taught(noisy, tmp_path, monkeypatch):
    data, right, _ = noisy
    data, seen = attrs.evolve(data, test=None), []
    first = nlcore.audit(data)
    # Reviews that contradict the model would change any p that had learned from them.
    path = filled(first.random_check, dict.fromkeys(right, 0), 100, tmp_path / "checked.csv")
    monkeypatch.setattr(
        "nlcore.runs.random_check.share_interval", lambda *arguments: seen.append(arguments[2]) or (0, 1)
    )
    nlcore.audit(data, labels=path)
    assert seen[0].squeeze(1).numpy() == close(first.p_wrong)


def test_the_order_follows_the_seed_and_survives_a_sample_that_is_left_out(noisy, tmp_path):
    q = torch.eye(3)[noisy[0].train.labels] * 0.7 + 0.1
    order = nlcore.audit(noisy[0], probs=q).random_check["id"].tolist()
    assert order != nlcore.audit(noisy[0], probs=q, seed=1).random_check["id"].tolist()
    (tmp_path / "out.csv").write_text("id,label\n0,\n")
    later = nlcore.audit(noisy[0], probs=q[1:], labels=tmp_path / "out.csv").random_check["id"].tolist()
    assert later == [name for name in order if name != "0"]


def test_labels_near_chance_have_no_noise_rate():
    generator = np.random.default_rng(0)
    inputs, labels = generator.normal(size=(600, 5)), generator.integers(0, 3, 600)
    data = Data(Samples(inputs, labels), range(3))
    for record in (nlcore.audit(data).record, nlcore.run(data=data, epochs=1).record):
        assert (record["estimated_noise_rate"], record["wrong_left"]) == (None, None)
