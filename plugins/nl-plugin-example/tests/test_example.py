import math

import pytest
import torch
from nl_plugin_example.bootstrap import Bootstrap
from nl_plugin_example.counts import Counts

import nlcore.testing
from nlcore import Batch, Transition

test_contract = nlcore.testing.contract("example-counts", "example-bootstrap")


def test_counts_has_a_row_for_each_predicted_class():
    logits, labels = torch.eye(2)[[0, 0, 0, 1]], torch.tensor([0, 0, 1, 1])
    expected = torch.tensor([[3 / 5, 2 / 5], [1 / 3, 2 / 3]])
    torch.testing.assert_close(Counts(prior=1).estimate(logits, labels), expected)


def test_bootstrap_mixes_the_label_with_the_belief():
    bootstrap = Bootstrap(trust=0.4)
    bootstrap.beliefs = torch.tensor([[0.0, 1.0]])
    batch = Batch(torch.zeros(1, 1), labels=torch.tensor([0]), ids=torch.tensor([0]))
    loss = bootstrap.loss(torch.tensor([[0.75, 0.25]]).log(), batch, Transition(torch.eye(2)))
    assert loss.item() == pytest.approx(-0.4 * math.log(0.75) - 0.6 * math.log(0.25))
