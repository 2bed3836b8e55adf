"""A run's list of wrong labels rests on its own work."""

from unittest import mock

import attrs
import pytest
import torch

import nlcore
from nl_plugins.ensemble.panel import StackedEnsemble
from nlcore.engine.dynamics import Dynamics
from nlcore.testing import planted
from support import blobs, close, interrupted

FLAGS = {
    "data": blobs(600, distance=6),
    "noise": "pairflip:0.2",
    "backbone": "linear",
    "epochs": 6,
    "lr": 0.05,
}


def test_dynamics_are_the_mean_of_the_recorded_passes():
    dynamics = Dynamics(torch.zeros(3))
    dynamics.start_epoch(0, recording=True)
    dynamics.record(torch.tensor([0, 1, 0]), torch.tensor([[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]]).log())
    final = torch.tensor([[0.5, 0.5], [0.5, 0.5], [0.25, 0.75]]).log()
    # The first sample's odds are the geometric mean of 9 and 1.
    assert dynamics.mean_or(final, slice(3)).softmax(1) == close([[0.75, 0.25], [0.2, 0.8], [0.25, 0.75]])


def test_the_second_epoch_counts_eight_times_the_first():
    dynamics = Dynamics(torch.zeros(1))
    for index, logit in enumerate([9.0, 0.0]):
        dynamics.start_epoch(index, recording=True)
        dynamics.record(torch.tensor([0]), torch.tensor([[logit, 0]]))
    first, second = dynamics.mean_logits(1, 2)[0]
    assert first - second == close(1)


@pytest.mark.parametrize("method", [{"utilizer": "ce"}, {"strategy": "co-teaching"}], ids=str)
def test_a_method_without_a_t_has_a_list_where_its_network_learns_the_inputs(method):
    flags = FLAGS | method | {"backbone": planted.Hidden()}
    assert nlcore.run(**flags).issues is None
    assert nlcore.run(**flags | {"data": planted.as_stripes(FLAGS["data"])}).record["flag_f1"] > 0.8


@pytest.mark.parametrize(
    ("method", "fits"),
    [
        ({"estimator": "anchor"}, 0),
        ({"strategy": "recount"}, 0),
        ({"estimator": "crossfit"}, 1),
        ({"estimator": "anchor", "predictor": "panel"}, 1),
        ({"utilizer": "ce", "predictor": "panel"}, 1),
        ({}, 1),
    ],
    ids=str,
)
def test_a_predictor_is_fitted_only_where_it_is_asked_for_and_anew_in_each_run(method, fits):
    with mock.patch.object(
        StackedEnsemble, "predict", autospec=True, side_effect=StackedEnsemble.predict
    ) as fit:
        results = [nlcore.run(**FLAGS, **method) for _ in range(2)]
    assert fit.call_count == 2 * fits
    assert results[0].record["flag_f1"] > 0.85


def test_a_useless_t_gives_a_useless_list():
    @attrs.define
    class Shifted(nlcore.Estimator):
        def transition(self, batch, output):
            return nlcore.Transition(0.97 * torch.eye(3).roll(2, 1) + 0.01)

    assert nlcore.run(**FLAGS, estimator=Shifted()).record["flag_f1"] < 0.5


def test_a_resumed_run_has_the_same_list(tmp_path):
    whole = nlcore.run(**FLAGS, estimator="anchor")
    resumed = nlcore.resume(interrupted(5, **FLAGS, estimator="anchor", out=tmp_path), data=FLAGS["data"])
    assert (resumed.issues["p_wrong"] == whole.issues["p_wrong"]).all()
