import pytest
import torch

import nlcore
from nl_plugins.strategies.s2e import S2e, forget_rate, newton_step
from support import blobs, close


def test_the_first_basis_curve():
    schedule = [1, 0.5, 1, 1, 0.5, 0.5, 0.5, 0.5, 0, 0.5, 0, 0.5]  # m1 = 1, b = 0.5, c = 1, u = s = 0
    assert forget_rate(schedule, 2 / 200) == close(0.6321)
    assert forget_rate(schedule, 1) == 0.99


def test_every_schedule_starts_at_zero_and_never_goes_below():
    for schedule in torch.rand(50, 12, generator=torch.Generator().manual_seed(0)).tolist():
        assert forget_rate(schedule, 0) == close(0)
        assert all(0 <= forget_rate(schedule, step / 10) <= 0.99 for step in range(11))


def test_the_newton_step_matches_autograd():
    start, draw = torch.tensor([3.0, 2.0]).double(), torch.tensor(0.7).double()

    def log_density(beta):
        return torch.distributions.Beta(*beta).log_prob(draw)

    step = -torch.autograd.functional.hessian(log_density, start).inverse()
    expected = start + step @ torch.autograd.functional.jacobian(log_density, start)
    assert newton_step(start[None], draw[None])[0].numpy() == close(expected, 1e-9)


def test_beta_parameters_stay_at_one_or_more():
    assert newton_step(torch.ones(1, 2), torch.tensor([1e-6])).min() == 1


def test_each_schedule_is_a_stage():
    result = nlcore.run(data=blobs(200), strategy=S2e(rounds=2, draws=2, trial_length=0.5), epochs=2)
    stages = [line["stage"] for line in result.metrics]
    assert stages == [*(f"search-{trial}" for trial in range(1, 6)), "train", "train"]


def test_a_round_learns_from_its_own_best_and_the_run_from_the_best_of_all():
    strategy = S2e()
    strategy.schedules, strategy.scores = [[0.1], [0.2], [0.3], [0.4]], [0.5, 0.9, 0.7, 0.6]
    assert (strategy._best(since=2), strategy._best()) == ([0.3], [0.2])


def test_it_is_refused_without_validation_data():
    with pytest.raises(nlcore.UsageError, match=r"validation\.fraction"):
        nlcore.run(data=blobs(33), strategy="s2e")


def test_it_forgets_nothing_where_every_draw_would_drop_a_rare_class():
    result = nlcore.run(data=blobs(sizes=[600, 60]), strategy="s2e", set={"s2e.rounds": 1, "s2e.draws": 2})
    assert result.test_accuracy > 0.9
    assert any("forget rate is 0" in warning for warning in result.record["warnings"])
