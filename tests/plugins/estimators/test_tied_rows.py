import torch

from nl_plugins.estimators.meidtm import manifold_term, manifold_term_of_one_row
from nl_plugins.estimators.tied_rows import TiedRows
from nl_plugins.held_out import trust_in_rows
from nlcore import Transition
from support import T0, close


def test_a_shift_scales_a_column_in_every_row():
    # Doubling the second column gives (0.8, 0.4) / 1.2 and (0.3, 1.4) / 1.7.
    tied = TiedRows(T0, torch.tensor([[1.0, 2]]).log())
    assert tied.matrix[0] == close([[2 / 3, 1 / 3], [3 / 17, 14 / 17]])
    assert tied.trusting(torch.tensor([[0.5, 0]])).matrix[0] == close([[5 / 6, 1 / 6], [0, 1]])


def test_rows_columns_and_the_manifold_term_are_those_of_the_whole_matrices():
    torch.manual_seed(0)
    p, labels, affinity = (4 * torch.randn(30, 5)).softmax(1), torch.randint(5, (30,)), torch.randn(30, 30)
    tied = TiedRows(torch.randn(5, 5).softmax(1), torch.randn(30, 5)).trusting(trust_in_rows(p))
    whole = Transition(tied.matrix)
    assert tied.row(labels) == close(whole.row(labels))
    assert tied.column(labels) == close(whole.column(labels))
    assert tied.weighted_sum(p) == close(whole.weighted_sum(p))
    assert manifold_term_of_one_row(tied, p.argmax(1), affinity) == close(
        manifold_term(whole.matrix, affinity), 1e-3
    )
