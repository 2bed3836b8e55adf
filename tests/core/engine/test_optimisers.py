import pytest
import torch

import nlcore
from nlcore import Optimiser, Trainable, UsageError
from nlcore.engine.hardware import Hardware
from nlcore.engine.muon import hidden_weights, orthogonalised
from nlcore.engine.optimisers import Optimisers
from support import blobs, close, interrupted, job_for, same_weights


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("options", "moved"),
    [({}, 1), ({"nesterov": True}, 1.5), ({"clip": 1.0}, 0.2), ({"clip": 9.0}, 1)],
    ids=str,
)
def test_the_first_step_along_a_gradient_of_length_five(options, moved, precision):
    layer, hardware = torch.nn.Linear(2, 1, bias=False), Hardware()
    hardware.use_precision(precision)
    torch.nn.init.zeros_(layer.weight)
    settings = Optimiser(algorithm="sgd", lr=1.0, momentum=0.5, schedule="constant", **options)
    Optimisers([Trainable(layer)], settings, hardware).step(layer(torch.tensor([3.0, 4.0])).sum(), 0.5)
    assert layer.weight[0].tolist() == pytest.approx([-3 * moved, -4 * moved], abs=1e-4)


def test_nesterov_s_momentum_is_refused_where_it_would_be_ignored():
    with pytest.raises(UsageError, match="nesterov needs the algorithm sgd"):
        job_for(data=blobs(30), set={"train.nesterov": True})


def quintic_thrice(value):
    for _ in range(3):
        value = 3.4445 * value - 4.775 * value**3 + 2.0315 * value**5
    return value


@pytest.mark.parametrize("transposed", [False, True])
def test_orthogonalising_evens_out_the_singular_values_and_keeps_their_vectors(transposed):
    matrix = torch.tensor([[0, 0.96, 0], [0, 0, -0.28]]) * 7  # of norm 7
    expected = torch.tensor([[0, quintic_thrice(0.96), 0], [0, 0, -quintic_thrice(0.28)]])
    found = orthogonalised(matrix.T).T if transposed else orthogonalised(matrix)
    assert found.numpy() == close(expected)
    assert 0.6 < -found[1, 2] / found[0, 1] < 1.6


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_muon_moves_a_matrix_by_its_orthogonal_update_and_a_bias_as_adam_does(precision):
    layer, hardware = torch.nn.Linear(4, 1), Hardware()
    hardware.use_precision(precision)
    layer.weight.data.fill_(1)
    layer.bias.data.fill_(1)
    settings = Optimiser(algorithm="muon", lr=0.5, weight_decay=0.2, schedule="constant")
    Optimisers([Trainable(layer)], settings, hardware).step(layer(torch.tensor([3.0, 4, 0, 0])).sum(), 0.5)
    length = 0.5 * 0.2 * 4**0.5 * quintic_thrice(1)
    assert layer.weight[0].tolist() == close([0.9 - 0.6 * length, 0.9 - 0.8 * length, 0.9, 0.9])
    assert layer.bias.item() == close(0.5)


def test_muon_leaves_the_head_to_adam():
    network = job_for(data=blobs(30), backbone="mlp").learners[0].network
    assert [each.shape for each in hidden_weights(network)] == [(256, 8)]


def test_a_run_with_muon_resumes_exactly(tmp_path):
    flags = {"data": blobs(), "utilizer": "ce", "epochs": 3, "set": {"train.algorithm": "muon"}}
    whole = nlcore.run(**flags)
    assert whole.test_accuracy > 0.95
    assert same_weights(whole, nlcore.resume(interrupted(1, **flags, out=tmp_path), data=flags["data"]))
