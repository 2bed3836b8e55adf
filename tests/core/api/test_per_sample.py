import pytest
import torch

from nlcore import PerSample
from nlcore.api.per_sample import descend
from support import close


@pytest.mark.parametrize("loss_scale", [1, 1024])
def test_per_sample_rows_move_as_sgd_would_move_the_whole_table(loss_scale):
    start = torch.randn(5, 2, generator=torch.Generator().manual_seed(0))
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
