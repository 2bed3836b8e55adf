import pytest
import torch

import nlcore
from nl_plugins.estimators.confident_joint import ConfidentJoint, calibrated, thresholds
from nlcore import UsageError
from support import blobs, close, job_for


def test_thresholds_counts_and_calibration():
    first, labels = torch.tensor([0.9, 0.8, 0.1, 0.1, 0.1, 0.4]), torch.tensor([0, 0, 0, 1, 1, 1])
    p = torch.stack([first, 1 - first], 1)
    assert thresholds(p, labels) == close([0.6, 0.8])
    counts = ConfidentJoint().count(p, labels)
    assert counts.tolist() == [[2, 1], [0, 2]]
    assert calibrated(counts, labels) == close([[1, 0], [0.25, 0.75]])


@pytest.mark.parametrize(("among", "guess"), [("candidates", 0), ("all", 2)])
def test_several_candidates(among, guess):
    # The thresholds are (0.3, 0.25, 0.9): the first sample passes two, and is likeliest of the third.
    p = torch.tensor([[0.3, 0.25, 0.45], [0.05, 0.25, 0.7], [0.05, 0.05, 0.9]])
    assert ConfidentJoint(among=among).count(p, torch.arange(3))[0].argmax() == guess


def test_classes_never_guessed_or_never_labelled_keep_their_label():
    p, labels = torch.tensor([[0.9, 0.05, 0.05]]).expand(4, 3), torch.tensor([0, 0, 1, 1])
    matrix = calibrated(ConfidentJoint().count(p, labels), labels)
    assert matrix == close([[0.6, 0.4, 0], [0, 1, 0], [0, 0, 1]])


def test_each_sample_is_held_out_once_and_folds_share_each_label():
    job = job_for(data=blobs(sizes=[50, 10]), estimator="confident-joint")
    assert [stage.name for stage in job.stages] == [*(f"fold-{n}" for n in range(1, 6)), "train"]
    folds = [stage.samples(None) for stage in job.stages[:5]]
    assert torch.cat(folds).bincount().tolist() == [4] * 60
    assert [job.context.labels[ids].bincount().tolist() for ids in folds] == [[40, 8]] * 5


def test_each_fold_starts_from_new_weights():
    job = job_for(data=blobs(), estimator="confident-joint")
    head = job.learners[0].estimator.network.head
    before = head.weight.clone()
    job.stages[1].start()
    assert not head.weight.equal(before)


def test_finds_a_pair_flip():
    result = nlcore.run(data=blobs(1000), noise="pairflip:0.3", estimator="confident-joint", epochs=8)
    assert result.transition_error < 0.25


def test_more_folds_than_samples_are_refused():
    with pytest.raises(UsageError, match="only 4 training samples"):
        job_for(data=blobs(4, 2), estimator="confident-joint")
