"""ProMix, DISC, SOP, SOP+, ELR+ and UNICON: their formulas by hand, and that each term acts."""

import math

import pytest
import torch

import nlcore
from nl_plugins.sparse_noise import explained
from nl_plugins.strategies.disc import Disc, divided
from nl_plugins.strategies.fmix import pasted
from nl_plugins.strategies.promix import ProMix, with_guesses
from nl_plugins.strategies.shared import smallest_of_each_label
from nl_plugins.strategies.sop_plus import inconsistency
from nl_plugins.strategies.unicon import Unicon, clean_share, contrastive_loss, divergence
from nlcore import Batch, Epoch, Output
from support import P0, blobs, close, job_for, logits_of, same_weights


def answering(network, *p):
    """From here on the network predicts these rows, over and over, whatever it is shown."""
    rows = logits_of(*p)
    network.forward = lambda inputs: Output(
        rows[torch.arange(len(inputs)) % len(rows)], torch.zeros(len(inputs), network.width)
    )


def two_classes(strategy, **options):
    settings = {f"{strategy}.{name}": value for name, value in options.items()}
    return job_for(data=blobs(40, 2), strategy=strategy, epochs=10, set=settings).strategy


def one_sample(label, progress=0.0):
    return Batch(torch.zeros(1, 8), torch.tensor([label]), torch.tensor([0]), progress)


def test_each_label_keeps_its_own_smallest_losses():
    losses, labels = torch.tensor([0.1, 5, 0.3, 0.2, 9, 7]), torch.tensor([0, 2, 0, 0, 2, 3])
    assert smallest_of_each_label(losses, labels, 2).tolist() == [True, True, False, True, True, True]


def test_sop_s_loss_and_which_parameter_each_term_trains():
    logits = logits_of(P0)
    u, v = torch.tensor([[0.5]], requires_grad=True), torch.tensor([[0.5, 0.9]], requires_grad=True)
    loss, noisy = explained(logits, torch.tensor([1]), u, v)
    # p + U - V = (0.75 - 0.25, 0.25 + 0.25). With a one-hot p, it misses the label by (0.75, -0.75).
    assert noisy.detach().numpy() == close([[0.5, 0.5]])
    assert loss.item() == close(math.log(2) + 1.125)
    loss.backward()
    assert u.grad.item() == close(2 * 0.5 * (1 / 1 - 1 / 0.5))
    assert v.grad.numpy() == close([[2 * 0.75 * -2 * 0.5, 0]])


def test_sop_plus_pulls_only_the_strong_view():
    weak, strong = logits_of(P0), logits_of([0.5, 0.5])
    (gap := inconsistency(weak, strong)).backward()
    assert gap.item() == close(0.75 * math.log(1.5) + 0.25 * math.log(0.5))
    assert weak.grad is None
    assert strong.grad.numpy() == close([[-0.25, 0.25]])


def test_unicon_s_divergence_is_in_bits():
    # At 0.5, m = (0.75, 0.25): half of log2(4 / 3), and half of (log2(2 / 3) + 1) / 2.
    assert divergence(torch.tensor([1, 0.5, 0])).numpy() == close([0, 0.3113, 1])


def test_unicon_lowers_its_cutoff_only_where_divergences_are_high():
    divergences = torch.tensor([0.3, 0.75, 0.95, 1, 1])  # the mean is 0.8, and 0.8 - 0.5 / 5 = 0.7
    assert (clean_share(divergences, 0.7, 5), clean_share(divergences, 0.9, 5)) == close([0.2, 0.4])


def test_the_contrastive_loss_pairs_a_sample_s_two_views():
    projected = torch.tensor([[2.0, 0], [0, 1], [1, 0], [0, 3]])
    assert contrastive_loss(projected, 0.5).item() == close(math.log(1 + 2 * math.exp(-2)))


def test_disc_s_four_sets():
    chances = torch.tensor([[0.8, 0.7], [0.8, 0.2], [0.1, 0.1], [0.25, 0.25]])
    p = torch.stack([chances, 1 - chances], 2)
    passes, classes = divided(p, torch.full((4, 2), 0.3), torch.zeros(4, dtype=torch.long), 0.5)
    assert (passes.tolist(), classes.tolist()) == ([2, 1, 0, 0], [0, 0, 1, -1])


def test_disc_s_thresholds_follow_the_largest_probability(staged):
    strategy = staged(Disc(memory=1 / math.log(2) / 10), logits_of(P0), labels=[1])
    strategy.p[0] = torch.tensor([[0.8, 0.2], [0.4, 0.6]])
    for index in range(2):
        strategy.before_epoch(Epoch(index, 10))
    assert strategy.thresholds.numpy() == close([[0.75 * 0.8, 0.75 * 0.6]])


@pytest.mark.parametrize(
    ("passes", "mixed", "expected"),
    [
        (2, 1, 4 * math.log(4)),
        (1, 1, 2 * (1 - 0.25**0.7) / 0.7 + 2 * math.log(4)),
        (0, 0, -2 * math.log(0.75)),
        (0, -1, 0),
    ],
)
def test_disc_s_loss_on_each_set(passes, mixed, expected):
    strategy = two_classes("disc")
    answering(strategy.learners[0].network, P0)
    strategy.passes, strategy.classes = torch.tensor([passes]), torch.tensor([mixed])
    assert strategy.loss(one_sample(1)).item() == close(expected)


def test_elr_plus_takes_its_targets_from_the_other_network_s_average():
    strategy = two_classes("elr-plus", weight=3, momentum=0.7)
    for network, p in zip(
        (*(each.network for each in strategy.learners), *strategy.averages),
        (P0, [0.5, 0.5], [0.9, 0.1], [0.2, 0.8]),
        strict=True,
    ):
        answering(network, p)
    first = -math.log(0.75) + 3 * math.log(1 - 0.3 * (0.75 * 0.2 + 0.25 * 0.8))
    assert strategy.loss(one_sample(0)).item() == close(first + math.log(2) + 3 * math.log(1 - 0.3 * 0.5))
    assert strategy.targets[:, 0].numpy() == close([[0.06, 0.24], [0.27, 0.03]])


def test_promix_guesses_where_both_networks_are_sure_of_one_class_and_there_is_room():
    first, second = torch.tensor([[0.5, 0.95, 0.99, 0.01, 0.99, 0.6], [0.5, 0.95, 0.99, 0.99, 0.8, 0.6]])
    p = torch.stack([torch.stack([each, 1 - each], 1) for each in (first, second)])
    assert with_guesses(torch.arange(6) == 0, p, 0.9).tolist() == [True, True, True, False, False, False]
    # Nine tenths of three samples leave room for one more, and the surer gets it.
    assert with_guesses(torch.arange(3) == 0, p[:, :3], 0.9).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("small", "progress", "expected"),
    [
        # The bias (0.2, 0.8) turns P0 into (3, 4) / 7, and the second head's even guess into itself. Four views.
        (True, 0.5, 4 * (math.log(7 / 4) - math.log(0.8))),
        (False, 0.5, 0),
        # The other bias is even, so the second head's loss is ln 2 in both views, at half of 0.1.
        (False, 0.1, 0.05 * 2 * math.log(2)),
    ],
)
def test_promix_s_loss(small, progress, expected):
    strategy = two_classes("promix", debiasing=1, ramp=0.1)
    strategy.small, strategy.biases[:, 0] = torch.full((2, 1), small), torch.tensor([0.2, 0.8])
    for learner, head in zip(strategy.learners, strategy.heads, strict=True):
        answering(learner.network, P0)
        head.bias.data.zero_()
    assert strategy.loss(one_sample(1, progress)).item() == close(2 * expected)


def test_promix_as_published_starts_with_a_fifth_of_its_further_views():
    strategy = two_classes("promix", debiasing=0, ramp=0.1, **ProMix().published())
    strategy.small = torch.full((2, 1), True)
    for learner, head in zip(strategy.learners, strategy.heads, strict=True):
        answering(learner.network, P0)
        head.bias.data.zero_()
    one_view = math.log(4) + math.log(2)  # P0 gives the label a quarter, and the second head a half
    assert strategy.loss(one_sample(1)).item() == close(2 * (1 + 0.2 * 3) * one_view)


@pytest.mark.parametrize(("options", "trust"), [({}, 1 - 0.3113), (Unicon().published(), 1)])
def test_unicon_as_published_wholly_trusts_a_label_below_half_a_bit(options, trust):
    strategy = two_classes("unicon", **options)
    for learner in strategy.learners:
        answering(learner.network, torch.tensor([0.5, 0.5]))
    strategy.divide()
    assert strategy.clean.unique().tolist() == close([trust])


def test_fmix_pastes_the_stated_share_in_large_pieces():
    torch.manual_seed(0)
    inputs = torch.arange(2.0).view(2, 1, 1, 1).expand(2, 3, 16, 20)
    mask = pasted(inputs, torch.tensor([1, 0]), 0.25)[0]
    assert mask.mean() == 0.25
    assert mask.diff().abs().mean() < 0.15  # scattered pixels would give 0.375


def trained(name, **options):
    kind, settings = (
        "utilizer" if name == "sop" else "strategy",
        {f"{name}.{key}": value for key, value in options.items()},
    )
    job = {"data": blobs(150), "noise": "pairflip:0.3", "backbone": "mlp", "epochs": 6, "lr": 0.01}
    return nlcore.run(**job, **{kind: name}, set=settings)


@pytest.mark.parametrize(
    ("name", "switches"),
    [
        ("sop", {"lr_u": 0, "lr_v": 0}),
        ("sop-plus", {"consistency": 0, "balance": 0}),
        ("elr-plus", {"weight": 0, "alpha": 0, "averaging": 0}),
        ("disc", {"hard_weight": 0, "offset": 0, "alpha": 0}),
        ("promix", {"debiasing": 0, "threshold": 0.6, "unreliable_weight": 0}),
        ("unicon", {"contrastive_weight": 0, "unlabelled_weight": 0}),
    ],
)
def test_each_finds_planted_wrong_labels_and_each_term_acts(name, switches):
    whole = trained(name)
    assert whole.record["selection_auroc"] > 0.9
    for option, off in switches.items():
        assert not same_weights(whole, trained(name, **{option: off})), option


def test_the_forget_rate_rises_over_the_papers_number_of_steps():
    def rate(epochs):
        job = {"data": blobs(100), "strategy": "co-teaching", "batch_size": 10, "noise": "symmetric:0.4"}
        return job_for(**job, epochs=epochs).strategy.rate_at(0.1)

    assert (rate(10), rate(1950), rate(3900)) == close([0.4 / 8, 0.2, 0.4])
