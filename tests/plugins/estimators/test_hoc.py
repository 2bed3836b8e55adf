import pytest
import torch

import nlcore
from nl_plugins.estimators import hoc
from nlcore import Data, Samples, UsageError
from support import T0, blobs, close, job_for


def test_consensus_of_one_two_and_three_labels():
    first, second, third = hoc.consensus(torch.tensor([0.5, 0.5]), T0)
    assert first == close([0.55, 0.45])
    assert second == close([[0.365, 0.185], [0.185, 0.265]])
    assert third[0, 0, 0] == close(0.2695)


@pytest.mark.parametrize("prior", [[0.5, 0.5], [0.9, 0.1]])
def test_exact_moments_give_t_back(prior):
    assert hoc.fit_consensus(hoc.consensus(torch.tensor(prior), T0)[2], hoc.Hoc().steps) == close(T0, 0.01)


def test_triples_are_own_nearest_and_second_nearest_by_angle(monkeypatch):
    monkeypatch.setattr(hoc, "_ROWS_AT_ONCE", 2)
    angles, lengths = torch.tensor([0, 0.1, 0.5]), torch.tensor([[1.0], [50], [1]])
    triples = hoc.count_triples(lengths * torch.stack([angles.cos(), angles.sin()], 1), torch.arange(3), 3)
    assert triples.nonzero().tolist() == [[0, 1, 2], [1, 0, 2], [2, 1, 0]]


@pytest.mark.parametrize("samples", [15_000, 1000])
def test_finds_a_pair_flip_from_the_inputs_alone(samples):
    settings = {"hoc.samples": samples}
    result = nlcore.run(data=blobs(2000), noise="pairflip:0.3", estimator="hoc", epochs=1, set=settings)
    assert [line["stage"] for line in result.metrics] == ["train"]
    assert result.transition_error < 0.15


def test_images_are_warmed_up_on():
    images = Data(Samples(torch.zeros(8, 8, 8, dtype=torch.uint8), torch.arange(8) % 2), range(2))
    assert [stage.name for stage in job_for(data=images, estimator="hoc").stages] == ["warm-up", "train"]


def test_a_class_of_one_sample_keeps_its_label():
    result = nlcore.run(data=blobs(sizes=[30, 30, 1]), estimator="hoc", epochs=1)
    assert result.transition[2] == close([0, 0, 1])
    assert "fewer than three" in result.record["warnings"][0]


def test_too_many_classes_are_refused():
    with pytest.raises(UsageError, match="up to 256 classes, not 300"):
        job_for(data=blobs(600, 300), estimator="hoc")
