"""The panel's members: classifiers that are cheap to fit to every fold, many times over.

Each maps (F, N, K) soft targets, which are 0 where a chain may not train on a sample, to (F, N, K) scores and to the
last chain's model as a `Term`. F counts the chains, and `used` masks each one's training samples.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from nlcore.panel.ridge import MANY_CLASSES, Ridge
from nlcore.panel.scaling import bandwidth_of
from nlcore.panel.terms import (
    Affine,
    Kernel,
    Term,
    Votes,
    landmarks_of,
    links,
    log_shares,
    matern_kernel,
    on_sphere,
)

Member = Callable[[Tensor], tuple[Tensor, Term]]

_MOST_DIRECTIONS = 1024
_MOST_FOR_KERNEL = 1024
_MOST_FOR_VOTES = 4096
_WIDTH_FOR_VOTES = 128
_LOGISTIC_STEPS = 8
_CHUNK = 4096
_CACHED_SCORES = 2**20


class Linear:
    """Two members that share one eigendecomposition: linear discriminant analysis, and logistic regression."""

    def __init__(self, features: Tensor, used: Tensor, given: Tensor) -> None:
        self._directions = None
        if features.shape[1] > _MOST_DIRECTIONS:
            some = features[: 4 * _MOST_DIRECTIONS]
            self._directions = torch.svd_lowrank(some, min(len(some), _MOST_DIRECTIONS), niter=1)[2]
            features = features @ self._directions
        self._centre = features.mean(0)
        self.ridge = Ridge(features - self._centre, used, given)
        self._start = torch.zeros(len(used), given.shape[1], features.shape[1] + 1)

    def term(self, weights: Tensor, bias: Tensor | float = 0) -> Affine:
        bias = bias - self._centre @ weights
        return Affine(weights=weights if self._directions is None else self._directions @ weights, bias=bias)

    def gaussian(self, targets: Tensor) -> tuple[Tensor, Term]:
        """Linear discriminant analysis. With over 2 K features, it reads ridge regression's K scores instead."""
        features = self.ridge.features
        points, weights = features.expand(len(targets), -1, -1), torch.eye(features.shape[1])
        if features.shape[1] > 2 * targets.shape[2]:
            points, weights = self.ridge(targets)
        fits = [discriminant(*each) for each in zip(points, targets, strict=True)]
        scores = torch.stack([each @ slope + bias for each, (slope, bias) in zip(points, fits, strict=True)])
        return scores, self.term(weights @ fits[-1][0], fits[-1][1])

    def logistic(self, targets: Tensor) -> tuple[Tensor, Term]:
        """L2-penalised logistic regression, by a few steps of warm-started, preconditioned L-BFGS."""
        ridge, (_, count, classes) = self.ridge, targets.shape
        penalty = ridge.penalty / classes / 2
        steps = ridge.basis.T / (ridge.spectrum / classes + penalty).sqrt().unsqueeze(1)
        # Among many classes, a part of the samples at a time stays in the cache.
        size = count if classes < MANY_CLASSES else max(64, _CACHED_SCORES // (len(targets) * classes))
        parts = [
            (features, wanted.mT.contiguous(), used.mT)
            for features, wanted, used in zip(
                ridge.features.split(size), targets.split(size, 1), ridge.used.split(size, 1), strict=True
            )
        ]
        shares = (sum(wanted.sum(2, keepdim=True) for _, wanted, _ in parts) + torch.tensor(0.5)) / count
        stride = (shares * count).rsqrt()

        def fitted(point: Tensor) -> tuple[Tensor, Tensor]:
            return point[..., :-1] @ steps, shares.log() + stride * point[..., -1:]

        def objective(point: Tensor) -> tuple[float, Tensor]:
            weights, bias = fitted(point)
            loss, slope, pulled = (
                penalty * weights.square().sum() / 2,
                penalty * weights,
                torch.zeros_like(bias),
            )
            for features, wanted, used in parts:
                log_p = (weights @ features.T).add_(bias).log_softmax(1)
                loss -= wanted.flatten() @ log_p.flatten()
                pull = log_p.exp_().mul_(used).sub_(wanted)
                slope += pull @ features
                pulled += pull.sum(2, keepdim=True)
            return float(loss), torch.cat([slope @ steps.T, stride * pulled], 2)

        self._start = lbfgs(objective, self._start, _LOGISTIC_STEPS)
        weights, bias = fitted(self._start)
        term = self.term(weights[-1].T, (bias - shares.log())[-1, :, 0])
        if classes >= MANY_CLASSES:
            return (ridge.features @ weights.mT).add_((bias - shares.log()).mT), term
        return ((weights @ ridge.features.T).add_(bias) - shares.log()).mT, term


def lbfgs(objective: Callable[[Tensor], tuple[float, Tensor]], point: Tensor, steps: int) -> Tensor:
    """Some steps of L-BFGS on a convex function whose curvature is about 1. Gives the point that it reaches."""
    (loss, slope), history = objective(point), list[tuple[Tensor, Tensor, Tensor]]()
    for _ in range(steps):
        move, parts = -slope, []
        for moved, turned, both in reversed(history):
            parts.append((moved * move).sum() / both)
            move = move - parts[-1] * turned
        move = move * (history[-1][2] / history[-1][1].square().sum() if history else 0.5)
        for moved, turned, both in history:
            move = move + (parts.pop() - (turned * move).sum() / both) * moved
        for shrunk in (move, move / 4, move / 16):
            new_loss, new_slope = objective(point + shrunk)
            if new_loss < loss and (both := (shrunk * (new_slope - slope)).sum()) > 0:
                break
        else:
            return point
        history = [*history[-4:], (shrunk, new_slope - slope, both)]
        point, loss, slope = point + shrunk, new_loss, new_slope
    return point


def discriminant(points: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
    """Linear discriminant analysis on soft targets: the weights and bias of each class's log-likelihood."""
    seen, sizes = p.sum(1, keepdim=True), p.sum(0)
    centre = (seen * points).sum(0) / seen.sum()
    points = points - centre
    means, scatter = points.T @ p / (sizes + 1e-3), points.T @ (seen * points)
    within = (scatter - means * sizes @ means.T).double() / seen.sum()
    within.diagonal().add_(1e-3 * scatter.diagonal().mean() / seen.sum() + 1e-10)
    slope = torch.linalg.solve(within, means.double()).float()
    return slope, -(means * slope).sum(0) / 2 - centre @ slope


class KernelRidge:
    """Kernel ridge regression with a Matérn kernel, in Nyström's approximation: the first samples are its landmarks."""

    def __init__(self, features: Tensor, used: Tensor, given: Tensor) -> None:
        self._landmarks = features[: _MOST_FOR_KERNEL if len(features) <= 30_000 else _MOST_FOR_KERNEL // 2]
        self._bandwidth = bandwidth_of(self._landmarks)
        among = matern_kernel(self._landmarks.double(), self._landmarks.double(), self._bandwidth)
        among.diagonal().add_(1e-4)
        self._factor = torch.linalg.cholesky(among).T.float()
        mapped = torch.cat([self._mapped(part) for part in features.split(_CHUNK)])
        self._centre = mapped.mean(0)
        self._ridge = Ridge(mapped.sub_(self._centre), used, given)

    def _mapped(self, features: Tensor) -> Tensor:
        alike = matern_kernel(features, self._landmarks, self._bandwidth)
        mapped: Tensor = torch.linalg.solve_triangular(self._factor, alike, upper=True, left=False)
        return mapped

    def __call__(self, targets: Tensor) -> tuple[Tensor, Term]:
        scores, weights = self._ridge(targets)
        bias = -self._centre @ weights
        weights = torch.linalg.solve_triangular(self._factor, weights, upper=True)
        return scores, Kernel(landmarks=self._landmarks, reach=self._bandwidth, weights=weights, bias=bias)


def leave_one_out_votes(
    positions: Tensor, weights: Tensor, targets: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """Each sample spreads its target over its nearest landmarks, and reads their tallies back, less its own part.

    Gives the log shares of those votes, and the tallies of the `count` landmarks.
    """
    tallies = targets.new_zeros(count, targets.shape[1])
    for landmarks, shares in zip(positions.T, weights.T, strict=True):
        tallies.index_add_(0, landmarks, shares.unsqueeze(1) * targets)
    votes = embedding_bag(positions, tallies, per_sample_weights=weights, mode="sum")
    return log_shares((votes - weights.square().sum(1, keepdim=True) * targets).clamp_min(0)), tallies


class Neighbours:
    """Nearest-neighbour votes by way of landmarks, in the top principal components, partly whitened."""

    def __init__(self, features: Tensor, linear: Linear) -> None:
        main = slice(-_WIDTH_FOR_VOTES, None)
        basis, variances = linear.ridge.basis[:, main], linear.ridge.spectrum[main] / len(features)
        self._onto = linear.term(basis / (variances + variances.mean() + 1e-12) ** 0.25)
        points = self._onto(features)
        self._height = points.square().sum(1).mean().sqrt() / 2
        points = on_sphere(points, self._height)
        self._landmarks = landmarks_of(points[:_MOST_FOR_VOTES])
        self._links = links(points, self._landmarks)

    def __call__(self, targets: Tensor) -> tuple[Tensor, Term]:
        fits = [leave_one_out_votes(*self._links, each, len(self._landmarks)) for each in targets]
        kept = {"height": self._height, "landmarks": self._landmarks, "tallies": fits[-1][1]}
        return torch.stack([scores for scores, _ in fits]), Votes(**self._onto.state_dict(), **kept)
