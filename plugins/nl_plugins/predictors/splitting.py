"""p and T from any model's out-of-fold probabilities, which are of the noisy label: q = p @ T."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from nl_plugins.maths.columns import ClassColumns, columns_of
from nl_plugins.maths.noise_rate import identify_noise
from nl_plugins.maths.stacking import Stacking, fit_stacking
from nlcore import FittedModel, OutOfFold, SparseScores, Task, Transition, collect_logits, row_chunks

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


def _stored_scores(logits: Tensor, labels: Tensor, log_prior: Tensor) -> tuple[Tensor, ClassColumns]:
    """`_scores` of the entries that a table stores."""
    if not isinstance(logits, SparseScores):
        return _scores(logits, log_prior), ClassColumns(labels, len(log_prior))
    q, columns = columns_of(logits.softmax(1), labels)
    listed_prior = pad(log_prior[logits.classes.long()], (0, 1), value=-math.log(len(log_prior)))
    return torch.stack([q.clamp_min(_FLOOR).log() - listed_prior, q]), columns


def _sparse_if_large(logits: Tensor, labels: Tensor) -> Tensor:
    if isinstance(logits, SparseScores):
        return logits
    return collect_logits((logits[rows] for rows in row_chunks(*logits.shape)), labels, logits.shape[1])


def split(noisy: OutOfFold, task: Task) -> OutOfFold:
    """ln p is a weighted sum of ln q and q. The weights and T are fitted as the panel's are."""
    logits, distinct = _sparse_if_large(noisy.logits, task.labels), task.representatives.unique()
    entries, columns = columns_of(logits, task.labels)
    q = (entries + columns.offsets(torch.zeros(task.num_classes))).softmax(1)
    log_prior = (columns.class_sums(q) / len(q) + _FLOOR).log()
    # Copies would make chance look significant, and the stacking is fitted on the first rows, which must be random.
    distinct = distinct[torch.randperm(len(distinct), generator=torch.Generator().manual_seed(0))]
    own_scores, own_columns = _stored_scores(
        logits.index_select(0, distinct), task.labels[distinct], log_prior
    )
    fit = fit_stacking(own_scores, own_columns)
    # Along the one score of two classes, any mixture agrees with q, so nothing would check it.
    has_mixture = task.num_classes > 2 and not isinstance(logits, SparseScores)
    noise = identify_noise(own_scores, fit, own_scores[0] if has_mixture else None, conservative=True)
    stacking, model, order = noise.stacking, None, None

    def clean(table: Tensor, labels: Tensor) -> Tensor:
        scores, columns = _stored_scores(table, labels, log_prior)
        return columns.table_of(stacking(scores, columns)).log_softmax(1)

    if noisy.model:
        model = CleanClassModel(
            noisy=noisy.model, log_prior=log_prior, weights=stacking.weights, offsets=stacking.offsets
        )
    # Where T has little to add, its errors would only blur the model's own order.
    if fit.symmetric or noise.rate < _FEW_MISTAKES:
        order = (
            columns_of(logits.log_softmax(1), task.labels)[0].gather(1, columns.places[:, None]).squeeze(1)
        )
    return OutOfFold(
        clean(logits, task.labels),
        Transition(noise.matrix),
        model=model,
        unlabelled=None if noisy.unlabelled is None else clean(noisy.unlabelled, task.labels[:0]),
        shares=noisy.shares,
        least_rate=noise.least_rate,
        guesses=noisy.guesses,
        order=order,
    )
