"""p and T from another model's held-out probabilities, which are of the noisy label: q = p @ T."""

import torch
from torch import Tensor

from nlcore.panel.fitting import Verdict, judged
from nlcore.panel.judge import read

_FLOOR = 1e-6


def read_outside(q: Tensor, labels: Tensor) -> Verdict:
    """ln p is a blend of ln q and q. The second can undo the floor that noise puts under q, and overconfidence."""
    prior = (q.mean(0) + _FLOOR).log()
    scores = torch.stack([q.clamp_min(_FLOOR).log() - prior, q])
    found = judged(scores, labels, read(scores, labels), scores[0])
    sizes = labels.bincount(minlength=q.shape[1])
    return Verdict(found.blend(scores).log_softmax(1), found.matrix, found.least_rate, sizes)
