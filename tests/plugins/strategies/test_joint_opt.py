import pytest
import torch

from nl_plugins.strategies.joint_opt import JointOpt
from nlcore import Epoch
from support import P0, batch_of, close, logits_of


@pytest.mark.parametrize(("alpha", "beta", "extra"), [(0, 0, 0), (1, 0, 0.1438), (0, 1, 0.5623)])
def test_the_terms_of_the_relabelling_loss(staged, alpha, beta, extra):
    strategy = JointOpt(prior_weight=alpha, entropy_weight=beta, prior="uniform")
    staged(strategy, logits_of(P0, P0), labels=[0, 0])._next_epoch(Epoch(0, 40))
    assert strategy.relabelling_loss(batch_of(0, 0)).item() == close(0.2877 + extra)


def test_the_default_prior_is_the_labels_own(staged):
    strategy = staged(JointOpt(), logits_of(P0), labels=[0, 0, 0, 1])
    assert strategy.shares.numpy() == close(P0)


def test_labels_become_the_mean_of_the_last_predictions_from_the_start_on(staged):
    strategy = staged(JointOpt(start=0.075), logits_of(P0), labels=[1])
    for index, p in enumerate([0.1, 0.6, 0.8]):
        strategy._next_epoch(Epoch(index, 40))
        assert strategy.soft_labels.tolist() == [[0, 1]]
        strategy.learners[0].network.logits = logits_of([p, 1 - p])
        strategy.relabelling_loss(batch_of(1))
    strategy._next_epoch(Epoch(3, 40))
    assert strategy.soft_labels.numpy() == close([[0.7, 0.3]])
    assert strategy.loss(batch_of(1)).item() == close(
        -torch.tensor([0.8, 0.2]).log() @ torch.tensor([0.7, 0.3])
    )
