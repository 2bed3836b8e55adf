"""Linear discriminant analysis, and the eigendecomposition that the linear members share."""

import attrs
import torch
from torch import Tensor

from nl_plugins.maths.discriminant import discriminant
from nl_plugins.maths.ridge import Ridge
from nlcore import FittedModel, Folds, Member

_MOST_DIRECTIONS = 1024  # the decomposition's time grows with the cube of the width


class Affine(FittedModel):
    weights: Tensor
    bias: Tensor

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.weights + self.bias


def main_directions(features: Tensor) -> Tensor | None:
    """(D, 1024): the top principal components of features that are wider than that."""
    if features.shape[1] <= _MOST_DIRECTIONS:
        return None
    some = features[: 4 * _MOST_DIRECTIONS]
    return torch.svd_lowrank(some, min(len(some), _MOST_DIRECTIONS), niter=1)[2]


class LinearBasis:
    """Ridge regression on the centred features, or on their top principal components."""

    def __init__(self, folds: Folds) -> None:
        features, self._directions = folds.features, main_directions(folds.features)
        if self._directions is not None:
            features = features @ self._directions
        self._centre = features.mean(0)
        self.ridge = Ridge(features - self._centre, folds.used, folds.targets, folds.groups)

    def model(self, weights: Tensor, bias: Tensor | float = 0) -> Affine:
        """A linear function of `ridge.features`, as one of the features themselves."""
        bias = bias - self._centre @ weights
        return Affine(weights=weights if self._directions is None else self._directions @ weights, bias=bias)


@attrs.define
class Lda(Member):
    """Linear discriminant analysis. With over 2 K features, it reads ridge regression's K scores instead.

    Where the panel holds only some of the samples, it is also fitted to all of them, a chunk at a time.
    """

    in_rounds = True

    def fit_chains(self, folds: Folds, targets: Tensor) -> tuple[Tensor, FittedModel]:
        basis = folds.shared(LinearBasis)
        features = basis.ridge.features
        points, weights = features.expand(len(targets), -1, -1), torch.eye(features.shape[1])
        if features.shape[1] > 2 * folds.num_classes:
            points, weights = basis.ridge(targets)
        scores = torch.empty_like(targets)
        for chain, own_points in enumerate(points):
            slope, bias = discriminant(own_points, targets[chain])
            scores[chain] = own_points @ slope + bias
        return scores, basis.model(weights @ slope, bias)
