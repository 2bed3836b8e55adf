import torch

from nl_plugins.formulas import bounded_losses
from nl_plugins.strategies.cal import Cal, covariance
from nlcore import Transition
from support import P0, batch_of, close, logits_of

LABELS = torch.tensor([0, 1])


def covariance_given(bayes_labels):
    losses = bounded_losses(logits_of(P0, P0.flip(0)), 1e-5)
    return covariance(losses, LABELS, Transition.counted(bayes_labels, LABELS, 2).row(bayes_labels)).item()


def test_the_covariance():
    assert covariance_given(LABELS) == 0
    assert covariance_given(torch.tensor([0, 0])) == close(-0.5493)


def test_the_sieve_trains_on_the_cores_loss(staged):
    strategy = staged(Cal(), logits_of(P0), labels=LABELS)
    assert strategy.sieve_loss(batch_of(0, progress=0.1)).item() == close(0.2877)
    assert strategy.sieve_loss(batch_of(0, progress=1.0)).item() == close(-1.3863)


def test_the_main_loss_subtracts_the_peer_term_and_the_covariance(staged):
    strategy = staged(Cal(), logits_of(P0, P0), labels=LABELS)
    strategy._guess_bayes_labels()
    assert strategy.bayes_labels.tolist() == [0, 0]
    strategy.learners[0].network.logits = logits_of(P0, P0.flip(0))
    assert strategy.loss(batch_of(0, 1, progress=0.0)).item() == close(0.2877 + 0.5493)
    assert strategy.loss(batch_of(0, 1, progress=0.4)).item() == close(0.2877 - 0.8370 + 0.5493)


def test_unequal_classes_lower_only_the_default_beta(staged):
    labels = [0] * 9 + [1]
    default, given = (staged(Cal(beta=beta), logits_of(P0), labels=labels) for beta in (None, 1.0))
    assert [default.sieve_beta, default.main_beta] == close([0.4, 0.25])
    assert (given.sieve_beta, given.main_beta) == (2, 1)
