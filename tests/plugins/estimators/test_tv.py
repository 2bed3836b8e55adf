import pytest
import torch

import nlcore
from nl_plugins.estimators.tv import RowSoftmax, recounted, total_variation
from nlcore import Output
from support import P0, batch_of, blobs, close, job_for, logits_of


def estimator_with(**options):
    settings = {f"tv.{name}": value for name, value in options.items()}
    return job_for(data=blobs(64, 2), estimator="tv", set=settings).learners[0].estimator


def test_distance_of_a_pair():
    assert total_variation(P0[None], torch.tensor([[0.25, 0.75]])) == close(0.5)


def test_one_pair_moves_its_guess_row_at_its_label():
    updated = recounted(100 * torch.eye(2), torch.tensor([0]), torch.tensor([1]), 0.999, 0.01)
    assert updated == close([[99.9, 0.01], [0, 99.9]])


def test_start_is_half_on_the_diagonal_and_never_singular():
    assert RowSoftmax(5)()[0].detach() == close([0.5, 0.125, 0.125, 0.125, 0.125])
    assert RowSoftmax(2)()[0].detach() == close([2 / 3, 1 / 3])


def test_reward_pushes_predictions_apart():
    torch.manual_seed(0)
    logits, batch = logits_of(*[P0, [0.25, 0.75]] * 2000), batch_of(*[0, 1] * 2000)
    term = estimator_with().regulariser(batch, Output(logits, logits), None)
    assert term.item() == close(-0.1 * 0.5 / 2, 2e-3)  # half the pairs are alike
    term.backward()
    assert logits.grad[0::2, 0].sum() < 0 < logits.grad[1::2, 0].sum()


def test_dirichlet_steps_at_the_papers_rates_without_rescaling():
    estimator, logits = estimator_with(variant="dirichlet", rescale=False), torch.tensor([[50.0, 0]])
    estimator.regulariser(batch_of(1), Output(logits, logits), None)
    assert estimator.concentrations[0] == close([99.9, 0.01])


def test_dirichlet_draws_in_training_and_reports_its_mean():
    estimator = estimator_with(variant="dirichlet")
    estimator.concentrations = torch.tensor([[8.0, 2], [3, 7]])
    assert estimator.transition(None, None).matrix == close([[0.8, 0.2], [0.3, 0.7]])
    estimator.learner.network.train()
    torch.manual_seed(0)
    draws = torch.stack([estimator.transition(None, None).matrix for _ in range(500)])
    assert draws.mean(0) == close([[0.8, 0.2], [0.3, 0.7]], 0.02)
    assert draws[:, 0, 0].var() == close(0.8 * 0.2 / 11, 0.004)


@pytest.mark.parametrize("variant", ["gradient", "dirichlet"])
def test_finds_a_pair_flip(variant):
    settings = {"tv.variant": variant, "validation.fraction": 0}
    result = nlcore.run(data=blobs(1500), noise="pairflip:0.3", estimator="tv", epochs=12, set=settings)
    assert result.transition_error < 0.2
