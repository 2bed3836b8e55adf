"""The rounds of the one member that learns from all samples, where the others can hold only some."""

import copy

import attrs
import torch
from torch import Tensor
from torch.nn.functional import normalize

from nl_plugins.ensemble.rounds import fits_worse, stacking_for_targets
from nl_plugins.ensemble.streamed_lda import SoftTargets, StreamedLda
from nl_plugins.maths.columns import columns_of
from nl_plugins.maths.noise_rate import beats_class_prior, counted_matrix
from nl_plugins.maths.stacking import NoiseFit, fit_stacking, posterior_of
from nlcore import FittedModel, Task, independent_rows, row_chunks

_MOST_STACKED = 2**17  # samples, on which the weight and the noise are fitted
_TARGETS = 3  # classes of each sample's posterior, which after sharpening hold nearly all of it
_CONVERGED = 0.01  # the share of targets whose class has changed, below which a round is not worth its passes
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
    guesses: Tensor
    """(n,), by the first round. In later ones, a label has had a little say in other samples' targets."""


def streaming_bytes(count: int, width: int, num_classes: int) -> int:
    """Three tables of scores and the targets; the stacking's temporaries; the folds' sums; and copies of T."""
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

    def fitted_to(targets: SoftTargets) -> Streamed:
        scores, model = member.fit(targets)
        entries, columns = columns_of(scores.index_select(0, stacked_rows), labels[stacked_rows])
        fit = fit_stacking(entries[None], columns, may_be_symmetric)
        return Streamed(scores, places, model, entries[None], fit, scores.argmax(1))

    kept = fitted_to(targets := SoftTargets(labels.unsqueeze(1), torch.ones(len(labels), 1)))
    for _ in range(rounds - 1 if beats_class_prior(kept.fit) else 0):
        earlier, targets = targets, _next_targets(kept, labels)
        if (targets.classes[:, 0] != earlier.classes[:, 0]).float().mean() < _CONVERGED:
            break
        later = fitted_to(targets)
        if stops_early and fits_worse(later.stacked, later.fit, kept.stacked, kept.fit):
            break
        kept = attrs.evolve(later, guesses=kept.guesses)
    return kept


def _next_targets(streamed: Streamed, labels: Tensor) -> SoftTargets:
    """The largest entries of each sample's sharpened posterior."""
    fit = streamed.fit
    posterior = posterior_of(fit.stacking(streamed.stacked, fit.columns), fit.evidence)
    matrix = counted_matrix(posterior, fit.columns, fit.symmetric)
    stacking, classes, weights = stacking_for_targets(fit, streamed.stacked), [], []
    for chunk in row_chunks(len(labels), _CHUNK_WIDTH):
        some = streamed.scores.index_select(0, torch.arange(chunk.start, chunk.stop))
        entries, columns = columns_of(some, labels[chunk])
        joint = posterior_of(stacking([entries], columns), columns.evidence(matrix))
        largest = columns.table_of(joint.clamp_min(1e-30).log()).topk(min(_TARGETS, len(matrix)))
        classes.append(largest.indices)
        weights.append(normalize(largest.values.exp(), p=1, eps=1e-30))
    return SoftTargets(torch.cat(classes), torch.cat(weights))
