import pytest
import torch

import nlcore
from nlcore.engine import SCORES, at_the_kept_epoch
from nlcore.engine.metrics import balanced_accuracy, calibration_error, memorised, selection_scores
from support import blobs, close, same_weights

RIGHT = torch.tensor([True, True, True, False, False])


def test_a_selection_s_precision_recall_and_auroc():
    scores = selection_scores(RIGHT, torch.tensor([1.0, 0, 0, 1, 0]), torch.tensor([0.9, 0.5, 0.2, 0.5, 0.1]))
    assert [*scores.values()] == close([1 / 2, 1 / 3, (2 + 1.5 + 1) / 6])


def test_what_cannot_be_known_is_none():
    scores = selection_scores(RIGHT[:3], torch.zeros(3), torch.zeros(3))
    assert [*scores.values()] == [None, 0, None]
    assert memorised(RIGHT[:3], RIGHT[:3], RIGHT[:3]) is None


def test_memorised_balanced_and_calibrated():
    guesses, labels = torch.tensor([0, 0, 0, 2, 0]), torch.tensor([0, 0, 0, 2, 2])
    assert memorised(guesses, labels, RIGHT) == 0.5
    assert balanced_accuracy(guesses, labels) == 0.75
    confidence = torch.tensor([0.5, 0.5, 1, 0.95, 0.95])
    assert calibration_error(confidence, guesses == labels) == close((2 * 0.5 + 0.9) / 5)


def test_the_result_has_the_kept_epoch_s_figures():
    lines = [{"epoch": 1, "early": 7}, *({"epoch": epoch, "mine": 10 * epoch} for epoch in (1, 2, 3))]
    assert at_the_kept_epoch(lines, 2) == {"epoch": 2, "early": 7, "mine": 20}


def test_curves_score_every_epoch_and_change_nothing():
    job = {"data": blobs(), "noise": "pairflip:0.2", "utilizer": "ce", "epochs": 4, "lr": 0.01}
    plain, curved = (
        nlcore.run(**job, set={"validation.curves": on, "validation.calibrate": False})
        for on in (False, True)
    )
    assert same_weights(plain, curved)
    kept = curved.metrics[curved.record["chosen_epoch"] - 1]
    assert {name: kept[name] for name in SCORES} == {name: plain.record[name] for name in SCORES}
    assert kept["memorised"] < 0.2 < 0.9 < kept["selection_precision"]
    assert plain.record["compute"] == 4


def test_a_method_s_own_selection_is_scored_in_every_epoch():
    settings = {"co-teaching.forget_rate": 0.5, "co-teaching.ramp": 0}
    result = nlcore.run(data=blobs(), noise="symmetric:0.2", strategy="co-teaching", epochs=3, set=settings)
    last = result.metrics[-1]
    assert last["selection_recall"] == pytest.approx(0.5 / 0.8, abs=0.06)
    assert last["compute"] == 2
