"""Anchor points, Dual-T, VolMinNet, BLTM and MEIDTM against values derived by hand."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import nlcore
from nl_plugins.confidence import most_confident
from nl_plugins.estimators.anchor import Anchor
from nl_plugins.estimators.bltm import row_loss
from nl_plugins.estimators.dual_t import DualT
from nl_plugins.estimators.meidtm import KernelMeidtm, Meidtm, manifold_term
from nl_plugins.estimators.volminnet import DominantDiagonal, VolMinNet
from nlcore import Output, Transition
from support import T0, batch_of, blobs, close, job_for

quick = settings(derandomize=True, max_examples=25, deadline=None)


def test_true_t_is_returned_unchanged():
    result = nlcore.run(data=blobs(), noise="pairflip:0.45", estimator="true", epochs=1)
    assert result.transition.numpy() == close([[0.55, 0.45, 0], [0, 0.55, 0.45], [0.45, 0, 0.55]], 1e-6)
    assert result.transition_error == 0
    per_sample = nlcore.run(data=blobs(), noise="instance:0.3", estimator="true", epochs=1)
    assert per_sample.transition_error == pytest.approx(0, abs=1e-5)


def test_true_t_of_given_labels_is_counted():
    clean = torch.tensor([0] * 10 + [1] * 10)
    noisy = torch.tensor([0] * 8 + [1] * 2 + [0] * 3 + [1] * 7)
    data = nlcore.Data(nlcore.Samples(torch.randn(20, 2), noisy, clean=clean), "ab")
    assert nlcore.run(data=data, estimator="true", epochs=1).transition.numpy() == close(T0)


def test_anchors_at_percentile_100_are_the_extreme_posteriors():
    p = torch.tensor([[0.8, 0.2], [0.55, 0.45], [0.3, 0.7]])
    assert Anchor(percentile=100).estimate(p, torch.tensor([0, 0, 1])).numpy() == close(T0)
    labelled = Anchor(percentile=100, pool="labelled").estimate(p, torch.tensor([1, 0, 1]))
    assert labelled.numpy() == close([[0.55, 0.45], [0.3, 0.7]])


def test_the_default_anchor_is_the_97th_percentile():
    first = torch.arange(100) / 100
    estimate = Anchor().estimate(torch.stack([first, 1 - first], 1), (first < 0.5).long())
    assert estimate.numpy() == close([[0.97, 0.03], [0.02, 0.98]])


@pytest.mark.parametrize("classes", [3, 100])
def test_memorised_labels_give_the_identity_however_rare_a_class(classes):
    labels = torch.arange(1000) % classes
    assert Anchor().estimate(torch.eye(classes)[labels], labels).equal(torch.eye(classes))


def test_dual_t_multiplies_anchors_by_counts_in_that_order():
    p = torch.tensor([[0.9, 0.1]] * 10 + [[0.2, 0.8]] * 10)
    labels = torch.tensor([0] * 8 + [1] * 2 + [0] * 3 + [1] * 7)
    assert DualT().estimate(p, labels).numpy() == close([[0.75, 0.25], [0.40, 0.60]])


def test_dual_t_keeps_rows_whole_for_a_class_never_predicted():
    estimate = DualT().estimate(torch.tensor([[0.9, 0.1], [0.6, 0.4]]), torch.tensor([0, 1]))
    assert estimate.numpy() == close([[0.45, 0.55], [0.3, 0.7]])


def test_volminnet_starts_where_the_paper_does():
    assert DominantDiagonal(10)()[0, :2].tolist() == close([0.4824, 0.0575])
    assert DominantDiagonal(100, -4.5)()[0, 0].item() == pytest.approx(0.479, abs=1e-3)
    assert DominantDiagonal(100)()[0, 0].item() == pytest.approx(0.5)


@quick
@given(st.integers(2, 12), st.integers(0, 2**31))
def test_volminnets_diagonal_always_leads_its_row(classes, seed):
    module = DominantDiagonal(classes)
    module.weights.data = 5 * torch.randn(classes, classes, generator=torch.Generator().manual_seed(seed))
    assert module().amax(1).equal(module().diagonal())
    assert module().sum(1).tolist() == close([1] * classes)


def test_volminnet_penalises_the_log_determinant():
    assert VolMinNet(volume_weight=1).regulariser(None, None, Transition(T0)).item() == close(-0.6931)


def test_bltm_trains_only_the_row_of_the_distilled_class():
    scores = T0.log().unsqueeze(0).requires_grad_()
    loss = row_loss(scores, torch.tensor([0]), torch.tensor([1]))
    loss.backward()
    assert loss.item() == close(1.6094)
    assert scores.grad[0].numpy() == close([[0.8, -0.8], [0, 0]])


def distilled_by_bltm(p, labels, monkeypatch):
    data = nlcore.Data(nlcore.Samples(torch.randn(len(p), 2), labels), "ab")
    job = job_for(data=data, estimator="bltm", set={"bltm.rho": 0.3, "bltm.fit_to": "warm-up"})
    monkeypatch.setattr(job.context, "predict", lambda network: torch.tensor(p).log())
    bltm = job.learners[0].estimator
    bltm.after_warm_up()
    return bltm.distilled.tolist(), bltm.guesses[bltm.distilled].tolist(), job.progress.warnings


def test_bltm_distils_above_the_bound(monkeypatch):
    p = [[0.7, 0.3], [0.6, 0.4], [0.3, 0.7]]
    assert distilled_by_bltm(p, [1, 0, 1], monkeypatch) == ([0, 2], [0, 1], [])


@pytest.mark.parametrize(("surest", "warning"), [(0.62, "is empty"), (0.9, "misses a class")])
def test_a_class_left_undistilled_falls_back_on_its_surest_samples(surest, warning, monkeypatch):
    p = [[surest, 1 - surest], [0.5, 0.5], [0.6, 0.4], [0.55, 0.45]]
    ids, guesses, (message,) = distilled_by_bltm(p, [0, 0, 1, 1], monkeypatch)
    assert (ids, guesses) == ([0, 3], [0, 1])
    assert warning in message


def test_the_surest_share_is_taken_within_each_predicted_class():
    first = torch.tensor([0.99, 0.4, 0.9, 0.45, 0.95, 0.8])
    assert most_confident(torch.stack([first, 1 - first], 1), 0.5).nonzero().flatten().tolist() == [0, 1, 4]


@pytest.mark.parametrize(
    ("kind", "labels", "expected"),
    [(Meidtm, [0, 0], 0.52), (Meidtm, [0, 1], -0.52), (KernelMeidtm, [0, 0], 0.52 * 0.4376)],
)
def test_the_manifold_term_of_two_neighbours(kind, labels, expected):
    estimator = kind(fit_to="live", mean_over="pairs")
    features = torch.tensor([[1.0, 0.0], [0.5, 0.75**0.5]])  # of unit length, and a distance of 1 apart
    matrices = torch.stack([torch.eye(2), T0])
    affinity = estimator.affinity(features, torch.tensor(labels))
    assert manifold_term(matrices, affinity).item() == close(expected)
    assert manifold_term(T0.expand(2, 2, 2), affinity).item() == close(0)
    weighted = estimator.regulariser(batch_of(*labels), Output(None, 5 * features), Transition(matrices))
    assert weighted.item() == close(0.3 * expected / 2**2)


def test_links_go_to_the_nearest_neighbours_only():
    affinity = Meidtm(neighbours=1).affinity(torch.tensor([[0.0], [1.0], [3.0]]), torch.tensor([0, 0, 1]))
    assert affinity.tolist() == [[0, 1, 0], [1, 0, 0], [0, -1, 0]]


@quick
@given(st.integers(1, 8), st.integers(0, 2**31))
def test_the_laplacian_form_equals_the_sum_over_pairs(count, seed):
    generator = torch.Generator().manual_seed(seed)
    matrices, affinity = (
        torch.rand(count, 3, 3, generator=generator),
        torch.randn(count, count, generator=generator),
    )
    pairs = (affinity * (matrices[:, None] - matrices).square().sum((2, 3))).sum()
    assert manifold_term(matrices, affinity).item() == close(pairs)


def test_meidtm_can_start_where_the_released_code_does():
    job = job_for(
        data=blobs(classes=2), estimator="meidtm", set={"meidtm.start": "diagonal", "meidtm.fit_to": "live"}
    )
    (learner,) = job.learners
    learner.estimator.after_warm_up()
    transition = learner.transition(*next(job.context.outputs(learner.network)))
    assert transition.matrix[5].detach().numpy() == close([[0.95, 0.05], [0.05, 0.95]], 0.005)
