import pytest
import torch

import nlcore
from nl_plugins.estimators.cycle import Cycle
from nlcore import Output, Transition
from support import P0, T0, batch_of, blobs, close, logits_of

R0 = torch.tensor([[0.9, 0.1], [0.2, 0.8]])


def regulariser_and_gradients(**options):
    matrix, reverse, logits = T0.clone().requires_grad_(), R0.clone().requires_grad_(), logits_of(P0)
    cycle = Cycle(**options)
    cycle.reverse = lambda: reverse
    value = cycle.regulariser(batch_of(0), Output(logits, logits), Transition(matrix))
    value.backward()
    return value.item(), matrix.grad, reverse.grad, logits.grad


@pytest.mark.parametrize(("target", "second", "third"), [("hard", 0.1054, 0.3968), ("soft", 0.6547, 0.5766)])
def test_three_terms(target, second, third):
    assert Transition(T0).fit(logits_of(P0), torch.tensor([0])) == close(0.3930)
    assert regulariser_and_gradients(target=target, weight=0)[0] == close(second)
    assert regulariser_and_gradients(target=target)[0] == close(second + 0.3 * third)


def test_round_trip_trains_the_classifier_alone():
    _, of_matrix, of_reverse, of_logits = regulariser_and_gradients(weight=1)
    assert of_matrix is None
    assert of_reverse == close([[-1 / 0.9, 0], [0, 0]])  # all from the second term
    assert of_logits[0] == close([-0.0976, 0.0976])  # 0.75 x 0.25 x (0.76 - 0.41) / 0.6725
    assert not regulariser_and_gradients(weight=0)[3].any()


def test_softmax_label_is_the_released_codes():
    # softmax(1, 0) = (0.7311, 0.2689), which R takes to 0.7117 for class 0.
    assert regulariser_and_gradients(weight=0, label="softmax")[0] == close(0.3400)


def test_finds_a_pair_flip():
    settings = {"validation.fraction": 0, "cycle.lr": 0.05}
    result = nlcore.run(data=blobs(1500), noise="pairflip:0.3", estimator="cycle", epochs=12, set=settings)
    assert result.transition_error < 0.2
