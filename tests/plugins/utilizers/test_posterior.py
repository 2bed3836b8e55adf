import math

import numpy as np
import pytest
import torch

import nlcore
from nl_plugins.maths.balancing import balancing
from nl_plugins.utilizers.posterior import Posterior, sharpening, wrong_share
from nlcore import Transition
from support import P0, T0, batch_of, blobs, close, logits_of


def test_the_target_is_the_posterior():
    # For the label 1 it is (0.75 x 0.2, 0.25 x 0.7) / 0.325 = (6, 7) / 13.
    logits = logits_of(P0)
    loss = Posterior().loss(logits, batch_of(1), Transition(T0))
    assert loss.item() == close(-6 / 13 * math.log(0.75) - 7 / 13 * math.log(0.25))
    assert torch.autograd.grad(loss, logits)[0].numpy() == close([[0.75 - 6 / 13, 0.25 - 7 / 13]])


def test_p_is_sharpened_until_the_posterior_finds_the_rate():
    # Squared, p is (0.9, 0.1), and the posterior (0.18, 0.07) / 0.25.
    logits, labels = P0.log()[None], torch.tensor([1])
    evidence = Transition(T0).column(labels)
    assert wrong_share(logits, evidence, labels) == close(6 / 13)
    assert sharpening(logits, evidence, labels, 0.72) == pytest.approx(2, rel=0.05)
    assert sharpening(logits, evidence, labels, 0.4) == 1


def test_it_is_t_that_keeps_the_network_from_the_wrong_labels(tmp_path):
    np.savetxt(tmp_path / "identity.csv", np.eye(3), delimiter=",")
    arguments = {
        "data": blobs(600, features=100),
        "noise": "pairflip:0.4",
        "utilizer": "posterior",
        "set": {"validation.keep": "last"},
    }
    assert nlcore.run(estimator=f"fixed:{tmp_path}/identity.csv", **arguments).test_accuracy < 0.75
    assert nlcore.run(estimator="panel", **arguments).test_accuracy > 0.9


def test_p_leans_to_equal_classes_only_as_far_as_uneven_mistakes_could_explain_the_difference():
    def posterior(p, matrix):
        labels = torch.tensor([0, 1])
        logits, evidence = torch.tensor([p, p]).log(), Transition(matrix).column(labels)
        shifts = balancing(logits, evidence, labels)
        return shifts, (logits + shifts + evidence.log()).softmax(1).mean(0)

    assert posterior([0.55, 0.45], T0)[1].numpy() == close([0.5, 0.5], 1e-3)
    assert not posterior([0.9, 0.1], T0)[0].any()
    assert not posterior([0.55, 0.45], torch.tensor([[0.7, 0.3], [0.3, 0.7]]))[0].any()
