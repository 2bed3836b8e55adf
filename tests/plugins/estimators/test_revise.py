import pytest
import torch

import nlcore
from nl_plugins.estimators.revise import Revise, Slack
from nl_plugins.utilizers.reweight import log_importance
from nlcore import Estimator, Transition
from support import P0, T0, batch_of, blobs, close, job_for, logits_of


def test_no_slack_changes_nothing():
    assert Slack(2)(T0).detach() == close(T0)


def test_slack_is_added_once_to_every_sample():
    slack = Slack(2).requires_grad_(False)
    slack.offsets.copy_(torch.tensor([[0.1, -0.1], [0, 0]]))
    matrices = slack(T0.expand(2, 2, 2))
    assert P0 @ matrices == close([[0.75, 0.25]] * 2)
    weights = log_importance(logits_of(P0, P0).detach(), batch_of(0, 1), Transition(matrices)).exp()
    assert weights == close([1, 1])


def test_rows_stay_distributions():
    slack = Slack(2).requires_grad_(False)
    slack.offsets.copy_(torch.tensor([[0, -0.4], [0.5, 0.5]]))
    assert slack(T0) == close([[0.8, 0.2], [0.4, 0.6]])


def test_a_zero_in_t_can_grow():
    slack = Slack(2)
    slack(torch.eye(2))[0, 1].backward()
    assert slack.offsets.grad[0, 1] == close(1)


def test_every_hook_is_passed_on():
    hooks = {name for cls in Estimator.__mro__[:2] for name in vars(cls) if not name.startswith("_")}
    hooks.remove("start_from")  # only nlcore.loss calls it, which takes no stages
    assert hooks - set(vars(Revise)) <= {"kind", "tolerance", "context", "learner", "uses_predictor"}


@pytest.mark.parametrize("base", ["volminnet", "meidtm", "bltm"])
def test_stages_before_the_revision_are_the_bases_own(base):
    def losses(revise):
        result = nlcore.run(data=blobs(96), noise="pairflip:0.3", estimator=base, revise=revise, epochs=2)
        return [(line["stage"], line["loss"]) for line in result.metrics]

    *before, last = losses(revise=True)
    assert before == losses(revise=False)
    assert last[0] == "revise"


def test_a_learned_t_of_x_does_not_drift_with_the_classifier():
    job = job_for(data=blobs(32), estimator="meidtm", revise=True)
    (learner,) = job.learners
    torch.nn.init.normal_(learner.estimator.base.head.weight)

    def matrices():
        return learner.estimator.transition(*next(job.context.outputs(learner.network))).matrix.detach()

    before = matrices()
    job.stages[-1].start()
    job.context.reset(learner.network)
    assert matrices() == close(before)


def test_a_frozen_t_of_x_is_cached_and_needs_no_copy_of_the_classifier():
    estimator = job_for(data=blobs(32), estimator="ptd", revise=True).learners[0].estimator
    assert (estimator.frozen, estimator.per_sample, estimator.unrevised) == (True, True, None)


@pytest.mark.parametrize("utilizer", ["forward", "reweight", "rent"])
def test_revision_moves_t_a_little_and_keeps_the_accuracy(utilizer):
    settings = {"validation.fraction": 0, "revise.epochs": 1}
    arguments = {"noise": "pairflip:0.3", "estimator": "true", "utilizer": utilizer, "revise": True}
    result = nlcore.run(data=blobs(1000), epochs=6, set=settings, **arguments)
    assert 1e-3 < result.transition_error < 0.2
    assert result.test_accuracy > 0.9


def test_the_authors_rate_is_a_constant_adam_for_both():
    stage = job_for(data=blobs(32), revise=True, set={"revise.lr": 5e-7}).stages[-1]
    authors = nlcore.Optimiser(algorithm="adam", lr=5e-7, weight_decay=1e-4, schedule="constant")
    assert [trainable.optimiser for trainable in stage.trains] == [authors, authors]


def test_each_of_two_networks_is_revised():
    result = nlcore.run(data=blobs(96), noise="pairflip:0.3", strategy="co-teaching", revise=True, epochs=1)
    assert [line["stage"] for line in result.metrics][-2:] == ["revise-a", "revise-b"]
