"""Linear discriminant analysis from sums over the samples, so that it can learn from millions, a chunk at a time."""

from collections.abc import Callable, Iterator

import attrs
import torch
from torch import Tensor

from nl_plugins.ensemble.members.linear import Affine, main_directions
from nlcore import SparseScores, Task, row_chunks, stratified_folds, zero_logits

_FOLDS = 20  # each sample is scored once however many there are, and a small class loses little to each
_FIRST_ROWS = 4096  # which give the centre, and the directions of wide features
_SHRINKAGE = 1e-3  # of the covariance, as a share of the mean variance: features may be collinear


@attrs.frozen(eq=False)
class Moments:
    """The sufficient statistics of some samples."""

    sizes: Tensor
    """(K,)"""
    sums: Tensor
    """(K, D)"""
    scatter: Tensor
    """(D, D), about the origin."""

    def without(self, some: "Moments") -> "Moments":
        return Moments(
            (self.sizes - some.sizes).clamp_min(0), self.sums - some.sums, self.scatter - some.scatter
        )


def shrunk_discriminant(moments: Moments) -> Affine:
    """The classes' log-likelihoods under one covariance, with each mean drawn towards the centre.

    The means get a Gaussian prior, which is fitted to them, as in probabilistic LDA (Ioffe, 2006). So the mean of a
    small class counts only along the directions in which classes differ by more than chance.
    """
    sizes, count, width = moments.sizes.unsqueeze(1), float(moments.sizes.sum()), moments.sums.shape[1]
    centre = moments.sums.sum(0) / count
    means = (moments.sums - sizes * centre) / sizes.clamp_min(1e-3)
    total, between = (
        moments.scatter.double() - count * centre.outer(centre),
        (means.T @ (sizes * means)).double(),
    )
    classes = float(sizes.clamp_max(1).sum())
    # As many pseudo-samples as dimensions, which vary alike in every direction.
    pseudo_count = width + _SHRINKAGE * count
    within = total - between
    within.diagonal().add_(pseudo_count * (total.diagonal().mean() / count).clamp_min(1e-10))
    factor = torch.linalg.cholesky(within / (max(0, count - classes) + pseudo_count))
    whitening = torch.linalg.solve_triangular(factor, torch.eye(width).double(), upper=False).T
    spread, axes = torch.linalg.eigh(whitening.T @ between @ whitening / count)
    signal = sizes * (spread - classes / count).clamp_min(0).float()  # in units of a mean's error
    to_axes = (whitening @ axes).float()
    shrunk = means @ to_axes * signal / (signal + 1)
    weights = to_axes @ shrunk.T
    return Affine(weights=weights, bias=-shrunk.square().sum(1) / 2 - centre @ weights)


class StreamedLda:
    """A fold's model comes from the moments of all samples less the fold's own. The processes share the folds."""

    def __init__(
        self, task: Task, rows: Tensor, labels: Tensor, num_classes: int, scaling: Callable[[Tensor], Tensor]
    ) -> None:
        """`rows` of the task, in random order, with their labels. `scaling` works on the task's device."""
        self._task, self._rows, self._scaling = task, rows, scaling
        self._labels, self._num_classes = labels, num_classes
        fold_of = stratified_folds(labels, _FOLDS, task.groups[rows])
        self._folds = fold_of.argsort(stable=True).split(fold_of.unique(return_counts=True)[1].tolist())
        first = self._scaled(slice(_FIRST_ROWS)).cpu()
        self._centre, self._directions = first.mean(0), main_directions(first)
        self._width = (first if self._directions is None else self._directions).shape[1]

    def _scaled(self, places: Tensor | slice) -> Tensor:
        return self._scaling(self._task.inputs[self._rows[places]].to(self._task.device).float())

    def _chunks(self, fold: Tensor, width: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Places and centred features, as many at a time as suit results of that width."""
        centre = self._centre.to(self._task.device)
        directions = None if self._directions is None else self._directions.to(self._task.device)
        for chunk in row_chunks(len(fold), max(len(centre), width)):
            features = self._scaled(fold[chunk]) - centre
            yield fold[chunk], features if directions is None else features @ directions

    def fit(self, weights: Tensor) -> tuple[Tensor, Affine]:
        """From a weight for each sample: (N, K) out-of-fold scores, sparse if they are many, and the model of all."""

        def moments_of(fold: Tensor) -> Moments:
            device, width = self._task.device, self._width
            sums, scatter = torch.zeros(self._num_classes, width, device=device), torch.zeros(()).double()
            for places, features in self._chunks(fold, 1):
                weighted = weights[places, None].to(device) * features
                sums.index_add_(0, self._labels[places].to(device), weighted)
                scatter = scatter + (weighted.T @ features).cpu().double()
            return Moments(self._labels[fold].bincount(weights[fold], len(sums)), sums.cpu(), scatter)

        parts = self._task.in_parallel(moments_of, self._folds)
        fields = zip(*(attrs.astuple(part, recurse=False) for part in parts), strict=True)
        whole = Moments(*(sum(each[1:], each[0]) for each in fields))
        scores = zero_logits(self._labels, self._num_classes)

        def scores_of(index: int) -> Tensor:
            fold, device = self._folds[index], self._task.device
            model = shrunk_discriminant(whole.without(parts[index])).to(device)
            own, done = scores.index_select(0, fold).to(device), 0
            for _, features in self._chunks(fold, self._num_classes):
                own[done : done + len(features)] = torch.addmm(model.bias, features, model.weights)
                done += len(features)
            return own.cpu()

        for fold, own in zip(self._folds, self._task.in_parallel(scores_of, range(len(parts))), strict=True):
            if isinstance(scores, SparseScores) and isinstance(own, SparseScores):
                scores.classes[fold], scores.entries[fold] = own.classes, own.entries
            else:
                scores[fold] = own
        model = shrunk_discriminant(whole)
        slopes = model.weights if self._directions is None else self._directions @ model.weights
        return scores, Affine(weights=slopes, bias=model.bias - self._centre @ slopes)
