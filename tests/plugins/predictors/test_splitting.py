"""Another model's probabilities of the noisy label, split into p and T."""

import pytest
import torch

from nlcore.runs import ErrorScores, from_probabilities


@pytest.mark.parametrize("by_class", [False, True], ids=["mixed", "sorted"])
def test_the_order_of_the_rows_does_not_matter(by_class):
    generator, clean = torch.Generator().manual_seed(0), torch.arange(12_000) % 60
    wrong = torch.rand(12_000, generator=generator) < 0.2
    labels = (clean + wrong * torch.randint(1, 60, (12_000,), generator=generator)) % 60
    q = (
        0.8 * (4 * (4 * torch.eye(60)[clean] + torch.randn(12_000, 60, generator=generator))).softmax(1)
        + 0.2 / 60
    )
    rows = labels.argsort(stable=True) if by_class else torch.arange(12_000)
    scores = ErrorScores.of_predictions(from_probabilities(q[rows], labels[rows]), labels[rows])
    assert (scores.flagged == wrong[rows]).float().mean() > 0.94
    assert (scores.replacements == clean[rows])[wrong[rows]].float().mean() > 0.93
