"""The stacking's hand-derived gradient, against finite differences in float64."""

from unittest import mock

import pytest
import torch
from torch.autograd import gradcheck
from torch.nn.functional import one_hot

from nl_plugins.maths import stacking
from nl_plugins.maths.columns import ClassColumns

LABELS = torch.tensor([0] * 11 + [1] * 6 + [2] * 3)
T = [[0.7, 0.3, 0.0], [0.1, 0.6, 0.3], [0.2, 0.0, 0.8]]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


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
        stacking._maximise_likelihood(scores, ClassColumns(LABELS, 3), torch.tensor(noise).T[LABELS], None)
    objective = minimize.call_args.args[0]
    # The weights of two members, the offsets of three classes, and the amount of noise.
    point = torch.tensor([0.3, 0.8, 0.2, -0.4, 0.1, 1.5], dtype=torch.float64)
    assert_gradient_is_right(lambda at: objective(at.numpy()), point)
