import attrs
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nlcore import Transition
from support import P0, T0, batch_of, close, logits_of

LABELS = torch.tensor([0, 1])


@pytest.mark.parametrize("matrix", [T0, T0.expand(2, 2, 2)], ids=["constant", "per sample"])
def test_rows_are_clean_and_columns_noisy(matrix):
    transition = Transition(matrix)
    assert transition.row(LABELS).numpy() == close([[0.8, 0.2], [0.3, 0.7]])
    assert transition.column(LABELS).numpy() == close([[0.8, 0.3], [0.2, 0.7]])
    assert transition.log_likelihood(logits_of(P0, P0), LABELS).exp().tolist() == close([0.675, 0.325])


def test_fit_trains_t_and_not_the_network():
    matrix, logits = T0.clone().requires_grad_(), logits_of(P0)
    Transition(matrix).fit(logits, torch.tensor([1])).backward()
    assert logits.grad is None
    assert matrix.grad.numpy() == close([[0, -0.75 / 0.325], [0, -0.25 / 0.325]])


def test_counting_gives_an_absent_class_its_own_label():
    counted = Transition.counted(torch.tensor([0, 0, 0, 0, 2]), torch.tensor([0, 0, 0, 1, 0]), 3)
    assert counted.matrix.tolist() == [[0.75, 0.25, 0], [0, 1, 0], [1, 0, 0]]


def test_a_matrix_that_is_not_square_is_refused():
    with pytest.raises(ValueError, match=r"not \(4, 2\)"):
        Transition(torch.ones(4, 2))


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(2, 9), st.integers(0, 2**31), st.sampled_from([0.1, 10, 1e4]))
def test_the_likelihoods_of_all_labels_sum_to_one(classes, seed, scale):
    generator = torch.Generator().manual_seed(seed)
    matrix = (30 * torch.randn(classes, classes, generator=generator)).softmax(1)
    logits = scale * torch.randn(1, classes, generator=generator).expand(classes, -1)
    likelihoods = Transition(matrix).log_likelihood(logits, torch.arange(classes))
    assert likelihoods.isfinite().all()
    assert likelihoods.exp().sum().item() == pytest.approx(1, abs=1e-4)


def test_evidence_may_be_less_or_more_than_one_label():
    trust = torch.tensor([1, 0, 0.5, 0, 1])  # a label, none, a tempered one, a review, two answers
    known = torch.tensor([[1, 1], [1, 1], [1, 1], [0, 1], [0.2, 0.7]])
    batch = attrs.evolve(batch_of(0, 0, 0, 0, 0), trust=trust, known=known)
    transition, logits = Transition(T0), P0.log().expand(5, 2)
    evidence = [[0.8, 0.3], [1, 1], [0.8944, 0.5477], [0, 1], [0.16, 0.21]]
    assert transition.evidence(batch).numpy() == close(evidence)
    assert transition.evidence(batch[3:]).numpy() == close(evidence[3:])
    assert transition.log_likelihood(logits, batch).exp().numpy() == close([0.675, 1, 0.8078, 0.25, 0.1725])
    assert transition.posterior_logits(logits, batch).softmax(1)[:, 0].numpy() == close(
        [0.8889, 0.75, 0.8305, 0, 0.6957]
    )


def test_counting_takes_chances_and_counts_to_start_from():
    soft = Transition.counted(torch.tensor([[0.75, 0.25], [0.25, 0.75], [1, 0]]), torch.tensor([0, 1, 0]), 2)
    assert soft.matrix.numpy() == close([[0.875, 0.125], [0.25, 0.75]])
    smoothed = Transition.counted(torch.tensor([0, 0]), torch.tensor([0, 1]), 2, smoothing=1, agreeing=2)
    assert smoothed.matrix.numpy() == close([[0.7, 0.3], [1 / 6, 5 / 6]])
