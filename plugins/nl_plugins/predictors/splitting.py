"""p and T from any model's out-of-fold probabilities, which are of the noisy label: q = p @ T."""

import torch
from torch import Tensor

from nl_plugins.maths.noise_rate import identify_noise
from nl_plugins.maths.stacking import Stacking, fit_stacking
from nlcore import FittedModel, OutOfFold, Task, Transition

_FLOOR = 1e-6
_FEW_MISTAKES = 0.05  # below this noise rate, most entries of T rest on a handful of samples


def _scores(logits: Tensor, log_prior: Tensor) -> Tensor:
    """(2, N, K): ln q less the class prior, and q. The second can undo the floor that noise puts under q."""
    q = logits.softmax(1)
    return torch.stack([q.clamp_min(_FLOOR).log() - log_prior, q])


class CleanClassModel(FittedModel):
    """A model of the noisy label, as one of the clean class."""

    noisy: FittedModel
    log_prior: Tensor
    weights: Tensor
    offsets: Tensor

    def forward(self, features: Tensor) -> Tensor:
        return Stacking(self.weights, self.offsets)(_scores(self.noisy(features), self.log_prior).unbind())


def split(noisy: OutOfFold, task: Task) -> OutOfFold:
    """ln p is a weighted sum of ln q and q. The weights and T are fitted as the panel's are."""
    log_prior = (noisy.logits.softmax(1).mean(0) + _FLOOR).log()
    scores, distinct = _scores(noisy.logits, log_prior), task.representatives.unique()
    # Copies would make chance look significant, and the stacking is fitted on the first rows, which must be random.
    distinct = distinct[torch.randperm(len(distinct), generator=torch.Generator().manual_seed(0))]
    own_scores, labels = scores[:, distinct], task.labels[distinct]
    fit = fit_stacking(own_scores, labels)
    # Along the one score of two classes, any mixture agrees with q, so nothing would check it.
    linear_scores = own_scores[0] if task.num_classes > 2 else None
    noise = identify_noise(own_scores, labels, fit, linear_scores, conservative=True)
    stacking, model, unlabelled, order = noise.stacking, None, None, None
    if noisy.model:
        model = CleanClassModel(
            noisy=noisy.model, log_prior=log_prior, weights=stacking.weights, offsets=stacking.offsets
        )
    if noisy.unlabelled is not None:
        unlabelled = stacking(_scores(noisy.unlabelled, log_prior)).log_softmax(1)
    # Where T has little to add, its errors would only blur the model's own order.
    if fit.symmetric or noise.rate < _FEW_MISTAKES:
        order = noisy.logits.log_softmax(1).gather(1, task.labels.unsqueeze(1)).squeeze(1)
    return OutOfFold(
        stacking(scores).log_softmax(1),
        Transition(noise.matrix),
        model=model,
        unlabelled=unlabelled,
        shares=noisy.shares,
        least_rate=noise.least_rate,
        guesses=noisy.guesses,
        order=order,
    )
