import math

import pytest
import torch

import nlcore
from nl_plugins.strategies.co_teaching import CoTeaching
from nl_plugins.strategies.co_teaching_plus import CoTeachingPlus
from nl_plugins.strategies.decoupling import Decoupling
from nl_plugins.strategies.jocor import Jocor, symmetric_kl
from nl_plugins.strategies.mentornet import MentorNet
from support import P0, batch_of, blobs, close, logits_of


def with_losses(*losses):
    """Logits with these cross-entropies for the label 0. Below ln 2, they predict it."""
    return logits_of(*([math.exp(-loss), 1 - math.exp(-loss)] for loss in losses))


def loss_on_zeros(strategy, progress=0.5):
    return strategy.loss(batch_of(*[0] * len(strategy.learners[0].network.logits), progress=progress))


def trained_rows(logits):
    return logits.grad.abs().sum(1).nonzero().flatten().tolist()


def test_mentornet_trains_on_its_own_small_losses(staged):
    logits = with_losses(0.1, 2, 0.3, 1)
    loss = loss_on_zeros(staged(MentorNet(forget_rate=0.5), logits))
    loss.backward()
    assert loss.item() == close(0.2)
    assert trained_rows(logits) == [0, 2]


def test_a_selection_keeps_at_least_one_and_says_so(staged):
    strategy = staged(MentorNet(forget_rate=0.9), with_losses(2, 0.3))
    assert loss_on_zeros(strategy).item() == close(0.3)
    assert "smallest loss was kept" in strategy.context.warnings[0]


def test_co_teaching_trains_each_network_on_the_others_picks(staged):
    a, b = with_losses(0.1, 2, 0.3, 1), with_losses(1, 0.2, 3, 0.4)
    loss = loss_on_zeros(staged(CoTeaching(forget_rate=0.5), a, b))
    loss.backward()
    assert loss.item() == close(1.5 + 2.0)
    assert (trained_rows(a), trained_rows(b)) == ([1, 3], [0, 2])


@pytest.mark.parametrize(("ramp", "rates"), [(0.05, [0, 0.2, 0.4, 0.4]), (0, [0.4] * 4)])
def test_the_forget_rate_rises_and_then_stays(staged, ramp, rates):
    strategy = staged(CoTeaching(forget_rate=0.4, ramp=ramp), with_losses(1), with_losses(1))
    assert [strategy.rate_at(epoch / 200) for epoch in (0, 5, 10, 199)] == close(rates)


@pytest.mark.parametrize(("options", "oracles"), [({}, ["nominal noise rate"]), ({"forget_rate": 0.3}, [])])
def test_only_a_rate_taken_from_the_noise_marks_an_oracle(options, oracles):
    result = nlcore.run(data=blobs(), noise="pairflip:0.3", strategy=CoTeaching(**options), epochs=1)
    assert result.record["oracles"] == oracles
    assert [line["stage"] for line in result.metrics] == ["train"]


def test_an_unknown_noise_rate_is_estimated_and_printed():
    clean = blobs(1000, distance=6).train
    labels = torch.where(torch.arange(1000) < 250, (clean.labels + 1) % 3, clean.labels)
    data = nlcore.Data(nlcore.Samples(clean.inputs, labels), range(3))
    record = nlcore.run(data=data, strategy="co-teaching", epochs=1, warmup_epochs=3).record
    (note,) = (note for note in record["notes"] if "estimated at" in note)
    assert float(note.split("estimated at ")[1].split("%")[0]) == close(25, 4)
    assert record["oracles"] == []


def test_a_rate_of_zero_is_reported():
    record = nlcore.run(data=blobs(33), strategy=CoTeaching(forget_rate=0.0), epochs=1).record
    assert any("forget rate is 0" in warning for warning in record["warnings"])


def test_decoupling_trains_only_where_predictions_differ(staged):
    a, b = with_losses(0.1, 1, 2), with_losses(0.2, 0.3, 3)
    loss = loss_on_zeros(staged(Decoupling(), a, b))
    loss.backward()
    assert loss.item() == close(1 + 0.3)
    assert trained_rows(a) == trained_rows(b) == [1]


@pytest.mark.parametrize("strategy", [Decoupling(), CoTeachingPlus(forget_rate=0.5, on_agreement="skip")])
def test_identical_networks_make_no_update(staged, strategy):
    assert not loss_on_zeros(staged(strategy, with_losses(0.1, 2), with_losses(0.1, 2))).requires_grad
    assert "no update" in strategy.context.warnings[0]


@pytest.mark.parametrize(("progress", "rows"), [(0.5, ([6, 7], [4, 5])), (0.05, ([0, 1, 2, 3],) * 2)])
def test_co_teaching_plus_selects_among_disagreements_after_a_plain_start(staged, progress, rows):
    a, b = with_losses(*[0.1] * 4, 0.2, 0.3, 0.4, 0.5), with_losses(*[0.1] * 4, 4, 3, 2, 1)
    loss_on_zeros(staged(CoTeachingPlus(forget_rate=0.5, ramp=0), a, b), progress).backward()
    assert (trained_rows(a), trained_rows(b)) == rows


def test_co_teaching_plus_falls_back_to_co_teaching(staged):
    strategy = staged(CoTeachingPlus(forget_rate=0.5), with_losses(0.1, 2), with_losses(0.2, 3))
    assert loss_on_zeros(strategy).item() == close(0.1 + 0.2)
    assert "plain Co-teaching" in strategy.context.warnings[0]


def test_jocor_selects_on_the_joint_loss_and_averages_it(staged):
    # The second sample has the smaller cross-entropies, but the networks differ more on it.
    a, b = logits_of(P0, [0.99, 0.01]), logits_of([0.5, 0.5], [0.6, 0.4])
    assert symmetric_kl(a, b)[0].item() == close(0.2747)
    loss = loss_on_zeros(staged(Jocor(forget_rate=0.5), a, b))
    loss.backward()
    assert loss.item() == close(0.3453)
    assert trained_rows(a) == trained_rows(b) == [0]


@pytest.mark.parametrize(
    "name", ["mentornet", "decoupling", "co-teaching", "co-teaching-plus", "jocor", "s2e"]
)
def test_selection_trains_through_the_utilizer(name):
    job = {"data": blobs(200, distance=1), "noise": "pairflip:0.3", "strategy": name, "epochs": 1}
    plain, corrected = nlcore.run(**job), nlcore.run(**job, estimator="true")
    assert corrected.metrics[-1]["loss"] != close(plain.metrics[-1]["loss"])
