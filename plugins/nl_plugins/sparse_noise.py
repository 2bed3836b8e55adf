"""SOP's model of the noise, which `sop` and `sop-plus` share."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from nlcore import Batch, Context, PerSample

U_HELP = "The rate of u, as at batch 128. The paper has 10 on CIFAR-10, and 1 on CIFAR-100."
V_HELP = "The rate of v, as at batch 128."
HURRIED_HELP = "In a run shorter than the paper's 120 epochs, start u and v larger and let them learn faster."
_FLOOR, _PAPER_START, _PAPER_EPOCHS, _PAPER_BATCH = 1e-4, 1e-8, 120, 128


def explained(logits: Tensor, labels: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """The loss, and the prediction of the noisy label. u is (B, 1) and v is (B, K)."""
    given, guessed = (one_hot(classes, logits.shape[1]) for classes in (labels, logits.argmax(1)))
    added, removed = u.square().clamp_max(1) * given, v.square().clamp_max(1) * (1 - given)
    noisy = (logits.softmax(1) + added - removed.detach()).clamp_min(_FLOOR)
    noisy = noisy / noisy.sum(1, keepdim=True)
    gaps = (guessed + added.detach() - removed - given).square().sum(1)
    return (gaps - (given * noisy.log()).sum(1)).mean(), noisy


class SparseNoise(nn.Module):
    def __init__(self, context: Context, lr_u: float, lr_v: float, hurried: bool) -> None:
        super().__init__()
        # u and v grow by a factor in each epoch. A shorter run makes up half in the start, and half in the rate.
        haste = math.sqrt(max(1, _PAPER_EPOCHS / context.epochs)) if hurried else 1
        start, scale = min(0.03, _PAPER_START ** (1 / haste)), haste * context.batch_size / _PAPER_BATCH
        self._context, count = context, len(context.labels)
        self.u = PerSample(torch.full((count, 1), start), scale * lr_u)
        self.v = PerSample(torch.full((count, context.num_classes), start), scale * lr_v)

    def explain(self, logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        u = self.u(batch.ids)
        self._context.log_selection(batch.ids, u[:, 0].square() < 0.5, -u[:, 0].abs())
        return explained(logits, batch.labels, u, self.v(batch.ids))
