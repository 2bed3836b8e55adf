"""The core's hand-derived gradients, against finite differences or autograd in float64."""

from unittest import mock

import pytest
import torch
from torch.autograd import gradcheck
from torch.nn.functional import one_hot

from nlcore import PerSample
from nlcore.api.per_sample import descend
from nlcore.panel import members, stacking
from support import close

LABELS = torch.tensor([0] * 11 + [1] * 6 + [2] * 3)
T = [[0.7, 0.3, 0.0], [0.1, 0.6, 0.3], [0.2, 0.0, 0.8]]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def assert_gradient_is_right(objective, point):
    """`objective` maps a float64 tensor to a value and its gradient."""

    class Objective(torch.autograd.Function):
        @staticmethod
        def forward(context, at):
            value, context.gradient = objective(at.detach())
            return at.new_tensor(value)

        @staticmethod
        def backward(context, outer):
            return outer * torch.as_tensor(context.gradient)

    assert gradcheck(Objective.apply, point.requires_grad_(), eps=1e-5, atol=1e-6, rtol=0)


@pytest.mark.parametrize("noise", [[[1 / 3] * 3] * 3, T], ids=["symmetric", "asymmetric"])
def test_the_gradient_of_the_stacking_likelihood(noise):
    scores = torch.randn(2, len(LABELS), 3) + one_hot(LABELS)
    with mock.patch.object(stacking, "minimize", wraps=stacking.minimize) as minimize:
        stacking._maximise_likelihood(scores, LABELS, torch.tensor(noise).T[LABELS], None)
    objective = minimize.call_args.args[0]
    # The weights of two members, the offsets of three classes, and the amount of noise.
    point = torch.tensor([0.3, 0.8, 0.2, -0.4, 0.1, 1.5], dtype=torch.float64)
    assert_gradient_is_right(lambda at: objective(at.numpy()), point)


@pytest.mark.parametrize("classes", [3, members.MANY_CLASSES], ids=["whole", "in parts"])
@pytest.mark.usefixtures("float64")
def test_the_gradient_of_logistic_regression(classes, monkeypatch):
    monkeypatch.setattr(members, "_CACHED_SCORES", 1)
    features = torch.randn(70, 2) @ torch.tensor([[2.0, 0.5], [0.0, 1.0]])
    used = torch.arange(70) % 2 != torch.arange(2).unsqueeze(1)
    targets = (2 * torch.randn(70, classes)).softmax(1)
    with mock.patch.object(members, "lbfgs", wraps=members.lbfgs) as lbfgs:
        members.Linear(features, used, targets).logistic(used.unsqueeze(2) * targets)
    objective, start, _ = lbfgs.call_args.args
    assert_gradient_is_right(objective, torch.randn_like(start))


@pytest.mark.usefixtures("float64")
def test_l_bfgs_reaches_the_minimum_of_a_quadratic_that_gradient_descent_would_not():
    curvature = torch.tensor([[2.0, 0.6, 0.0], [0.6, 0.3, 0.1], [0.0, 0.1, 1.0]])
    best = torch.tensor([1.0, -2.0, 0.5])

    def objective(point):
        gradient = curvature @ (point - best)
        return float(gradient @ (point - best)) / 2, gradient

    assert members.lbfgs(objective, torch.zeros(3), 12).numpy() == close(best)


@pytest.mark.parametrize("loss_scale", [1, 1024])
def test_per_sample_rows_move_as_sgd_would_move_the_whole_table(loss_scale):
    start = torch.randn(5, 2)
    table, whole = PerSample(start, lr=0.3).double(), start.double().requires_grad_()
    sgd = torch.optim.SGD([whole], lr=0.3)

    def loss(rows_of):
        """It reads the table twice, row 3 three times in all, and rows 2 and 4 never."""
        first, second = rows_of(torch.tensor([3, 0, 3])), rows_of(torch.tensor([1, 3]))
        return (first @ second.exp()).sin().sum()

    for _ in range(2):
        (loss_scale * loss(table)).backward()
        descend(table, loss_scale)
        sgd.zero_grad()
        loss(whole.__getitem__).backward()
        sgd.step()
        assert table.values.numpy() == close(whole.detach(), 1e-12)
