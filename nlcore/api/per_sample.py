"""Parameters of which each training sample has its own."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn


class PerSample(nn.Module):
    """`table(batch.ids)` gives rows that learn from the loss. Keep it in a `state` field, and out of `trains`.

    `start` has a row for each id. The engine moves the rows that a step read, and no others, by plain gradient
    descent at the rate `lr`, so a step costs no more on a million samples than on a thousand.
    """

    values: Tensor

    def __init__(self, start: Tensor, lr: float) -> None:
        super().__init__()
        self._lr, self._read = lr, list[tuple[Tensor, Tensor]]()
        self.register_buffer("values", start.detach().float().clone())

    def forward(self, ids: Tensor) -> Tensor:
        rows = self.values[ids]
        if torch.is_grad_enabled():
            self._read.append((ids, rows.requires_grad_()))
        return rows

    if TYPE_CHECKING:

        def __call__(self, ids: Tensor) -> Tensor: ...


def descend(table: PerSample, loss_scale: float) -> None:
    for ids, rows in table._read:
        if rows.grad is not None:
            table.values.index_add_(0, ids, rows.grad.nan_to_num(0, 0, 0), alpha=-table._lr / loss_scale)
    table._read.clear()


def descend_along(table: PerSample, loss: Tensor) -> None:
    """Where the backward pass is somebody else's, and may be scaled or never come."""
    if table._read:
        torch.autograd.backward(loss, inputs=[rows for _, rows in table._read], retain_graph=True)
        descend(table, 1)
