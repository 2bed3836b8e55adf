import pytest
import torch

from nl_plugins.estimators.ptd import Ptd, factorise, fit_parts, part_weights
from support import T0, batch_of, blobs, close, job_for


def fitted(**arguments):
    estimator = job_for(data=blobs(120), estimator="partt", **arguments).learners[0].estimator
    estimator.after_warm_up()
    return estimator.transition(batch_of(*[0] * 120), None).matrix


def test_mixes_the_parts_by_each_samples_weights():
    ptd = Ptd()
    ptd.weights, ptd.matrices = torch.tensor([[0.0, 1], [0.5, 0.5]]), torch.stack([torch.eye(2), T0])
    assert ptd.transition(batch_of(0, 0)[1:], None).matrix == close([[[0.9, 0.1], [0.15, 0.85]]])


def test_factorisation_finds_planted_parts():
    torch.manual_seed(0)
    shares = torch.linspace(0, 1, 11)
    features = torch.stack([shares, 1 - shares], 1) @ torch.tensor([[1.0, 1, 0, 0], [0, 0, 1, 1]])
    weights = part_weights(features, factorise(features, 2, 300), 300)
    assert weights[[0, -1]].sort(0).values == close([[0, 0], [1, 1]], 0.03)


def test_a_sample_without_features_uses_all_parts():
    assert part_weights(torch.zeros(1, 2), T0, 20) == close([[0.5, 0.5]])


def test_parts_are_recovered_from_their_mixtures():
    parts = torch.stack([T0, torch.tensor([[0.6, 0.4], [0.1, 0.9]])])
    weights = torch.tensor([[0.9, 0.1], [0.3, 0.7]]).expand(2, 2, 2)
    rows = torch.tensor([[[0.78, 0.22], [0.66, 0.34]], [[0.28, 0.72], [0.16, 0.84]]])
    assert fit_parts(weights, rows) == close(parts, 1e-3)


def test_the_parts_take_exponentiated_steps_down_the_gradient_of_the_squared_error():
    torch.manual_seed(0)
    weights = torch.randn(3, 4, 2, dtype=torch.float64).softmax(2)
    rows = torch.randn(3, 4, 3, dtype=torch.float64).softmax(2)
    before = fit_parts(weights, rows, steps=1).requires_grad_()
    fitted_rows = torch.einsum("iam,mij->iaj", weights, before)
    (gradient,) = torch.autograd.grad((fitted_rows - rows).square().mean(1).sum() / 2, before)
    assert fit_parts(weights, rows, steps=2) == close((before.detach().log() - gradient).softmax(2), 1e-12)


def test_anchors_lie_between_the_percentiles_97_and_99():
    rising = (torch.arange(150) + 0.5) / 150
    anchors = Ptd(parts=3).anchors(torch.stack([rising, 1 - rising], 1))
    assert anchors[:, [0, 2]].tolist() == [[145, 148], [4, 1]]


def test_one_part_gives_a_constant():
    matrices = fitted(set={"ptd.parts": 1, "ptd.fit_to": "anchors"})
    assert matrices == close(matrices[:1].expand_as(matrices))


@pytest.mark.parametrize("backbone", ["mlp", "linear"])
@pytest.mark.parametrize("fit_to", ["held-out", "anchors"])
def test_rows_are_distributions_that_vary_by_sample(backbone, fit_to):
    matrices = fitted(backbone=backbone, set={"ptd.fit_to": fit_to})
    assert matrices.min() >= 0
    assert matrices.sum(2) == close(torch.ones(120, 3))
    assert matrices.std(0).max() > 1e-4
