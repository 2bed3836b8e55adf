"""The rounds of the one member that learns from all samples, where the others can hold only some."""

import copy

import attrs
import torch
from torch import Tensor

from nl_plugins.ensemble.rounds import fits_worse
from nl_plugins.ensemble.streamed_lda import StreamedLda
from nl_plugins.maths.columns import columns_of
from nl_plugins.maths.noise_rate import beats_class_prior, counted_matrix
from nl_plugins.maths.stacking import NoiseFit, fit_stacking, posterior_of
from nlcore import FittedModel, Task, independent_rows, row_chunks

_MOST_STACKED = 2**17  # samples, on which the weight and the noise are fitted
_LEAST_CHANCE = 0.1  # of a right label, for its sample to stay in the next round
_CONVERGED = 0.01  # the share of samples that leave or return, below which a round is not worth its passes
_CHUNK_WIDTH = 64  # of the stored entries, at most


@attrs.frozen(eq=False)
class Streamed:
    scores: Tensor
    """(n, K), out of fold, for the task's representatives."""
    places: Tensor
    """(N,): the row of `scores` that stands for each of the task's samples."""
    model: FittedModel
    stacked: Tensor
    """(1, m, C): the stored entries that `fit` rests on."""
    fit: NoiseFit


def streaming_bytes(count: int, width: int, num_classes: int) -> int:
    """Three tables of scores and the weights; the stacking's temporaries; the folds' sums; and copies of T."""
    return 600 * count + 1600 * min(count, _MOST_STACKED) + 4 * num_classes * (24 * width + 6 * num_classes)


def fit_streamed(
    task: Task, scaling: FittedModel, rounds: int, stops_early: bool, may_be_symmetric: bool
) -> Streamed:
    """Classes are numbered among those that have a sample."""
    rows = task.representatives.unique()
    rows = rows[torch.randperm(len(rows))]
    places = torch.zeros_like(task.labels).index_put_((rows,), torch.arange(len(rows)))[task.representatives]
    present, labels = task.labels[rows].unique(return_inverse=True)
    member = StreamedLda(task, rows, labels, len(present), copy.deepcopy(scaling).to(task.device))
    # A label that a group repeats would make chance look significant.
    stacked_rows = independent_rows(labels, task.groups[rows])[:_MOST_STACKED]

    def fitted_with(weights: Tensor) -> Streamed:
        scores, model = member.fit(weights)
        entries, columns = columns_of(scores.index_select(0, stacked_rows), labels[stacked_rows])
        fit = fit_stacking(entries[None], columns, may_be_symmetric)
        return Streamed(scores, places, model, entries[None], fit)

    kept = fitted_with(weights := torch.ones(len(labels)))
    for _ in range(rounds - 1 if beats_class_prior(kept.fit) else 0):
        # All folds share the weights, so only plainly wrong labels go, and none is changed. Otherwise a class would
        # come to hold the samples that resemble its own, and each of those would vouch for itself through them.
        earlier, weights = weights, (_chances_of_right_labels(kept, labels) > _LEAST_CHANCE).float()
        if (weights - earlier).abs().mean() < _CONVERGED:
            break
        later = fitted_with(weights)
        if stops_early and fits_worse(later.stacked, later.fit, kept.stacked, kept.fit):
            break
        kept = later
    return kept


def _chances_of_right_labels(streamed: Streamed, labels: Tensor) -> Tensor:
    fit = streamed.fit
    posterior = posterior_of(fit.stacking(streamed.stacked, fit.columns), fit.evidence)
    matrix = counted_matrix(posterior, fit.columns, fit.symmetric)
    chances = []
    for chunk in row_chunks(len(labels), _CHUNK_WIDTH):
        some = streamed.scores.index_select(0, torch.arange(chunk.start, chunk.stop))
        entries, columns = columns_of(some, labels[chunk])
        posterior = posterior_of(fit.stacking([entries], columns), columns.evidence(matrix))
        chances.append(posterior.gather(1, columns.places[:, None]).squeeze(1))
    return torch.cat(chances)
