"""Ridge regression for every fold at once. Its leave-one-out error is known in closed form, and sets its penalty.

With groups, a whole group is left out. A sample is then the sum of its group's mean and its own deviation from that,
and each of the two has a leverage of its own. That is exact for copies, and for groups of one.
"""

from collections.abc import Sequence

import attrs
import torch
from torch import Tensor
from torch.nn.functional import pad

MANY_CLASSES = 128
"""From here, a row of scores is long enough to work along, and transposing all of them costs too much."""
_MOST_FOR_PENALTY = 4096  # samples, on which the one penalty is chosen
_LEAST_LEFT = 1e-3  # of a sample's error, once it has pulled the fit towards itself


@attrs.frozen(eq=False)
class Component:
    """Some samples, or their groups' means, or their deviations from those."""

    rotated: Tensor
    """Features, in the Gram matrix's eigenbasis."""
    targets: Tensor
    repeats: Tensor | int = 1
    """How many samples have each of these rows."""

    def leverage(self, shrinkage: Tensor) -> Tensor:
        return (self.repeats * (self.rotated.square() @ shrinkage)).clamp_max(1 - _LEAST_LEFT).unsqueeze(1)

    def first(self, count: int) -> "Component":
        repeats = self.repeats[:count] if isinstance(self.repeats, Tensor) else self.repeats
        return Component(self.rotated[:count], self.targets[:count], repeats)


def best_penalty(
    components: Sequence[Component], spectrum: Tensor, moments: Tensor, count: int
) -> tuple[float, float]:
    """The penalty, and its leave-one-out error on the components' samples. The fit is to `count` samples."""
    scale, tried = float(spectrum.mean()) + 1e-12, []
    for penalty in (scale * torch.logspace(-4, 2, 13)).tolist():
        shrinkage = 1 / (spectrum + penalty)
        weights = moments * shrinkage.unsqueeze(1)
        left = [(1 - 1 / count - each.leverage(shrinkage)).clamp_min(_LEAST_LEFT) for each in components]
        misses = [
            (each.targets - each.rotated @ weights) / share
            for each, share in zip(components, left, strict=True)
        ]
        error = float(torch.stack(misses).sum(0).square().sum(1).mean())
        # A fit that passes through every sample leaves 0 / 0, which says nothing.
        tried.append((penalty, error if left[0].median() > 10 * _LEAST_LEFT else torch.inf))
    return min(tried, key=lambda each: each[1])


def group_means(values: Tensor, groups: Tensor) -> Tensor:
    """(N, D): for each row, the mean of its group's rows. `groups` are numbered from 0."""
    sizes = groups.bincount().unsqueeze(1)
    return (values.new_zeros(len(sizes), values.shape[1]).index_add_(0, groups, values) / sizes)[groups]


class Ridge:
    """`features` are centred and in random order, and `used` is (F, N): which samples each fit may see.

    Scores have no intercept: how common a class is, is for the stacking's offsets to say.
    """

    def __init__(self, features: Tensor, used: Tensor, given: Tensor, groups: Tensor | None = None) -> None:
        self.features, self.used, self._groups = features, used.unsqueeze(2), groups
        left_out = [features[~rows].T @ features[~rows] for rows in used]
        gram, given = sum(left_out[1:], left_out[0]), given - given.mean(0)
        gram.diagonal().add_(1e-6)  # equal rows would leave only rounding errors, on which eigh fails
        spectrum, self.basis = torch.linalg.eigh(gram)
        self.spectrum = spectrum.clamp_min(0)
        components, moments = self._components(given), self.basis.T @ (features.T @ given)
        some = [each.first(_MOST_FOR_PENALTY) for each in components]
        self.penalty = best_penalty(some, self.spectrum, moments, len(given))[0]
        leverages = (each.leverage(1 / (self.spectrum + self.penalty)) for each in components)
        self._leverages = [
            pad(each, (0, 0, 0, len(features) - len(each)), value=float(each.mean())) for each in leverages
        ]
        gram.diagonal().add_(self.penalty + 1e-6 * self.spectrum[-1])
        self._factors = [torch.linalg.cholesky(gram - part) for part in left_out]

    def _components(self, given: Tensor) -> list[Component]:
        if self._groups is None:
            # Among many samples, each one's pull on its own prediction is small, and the mean of some will do.
            return [Component(self.features[:_MOST_FOR_PENALTY] @ self.basis, given[:_MOST_FOR_PENALTY])]
        rotated = self.features @ self.basis
        means, mean_targets = group_means(rotated, self._groups), group_means(given, self._groups)
        return [
            Component(means, mean_targets, self._groups.bincount()[self._groups]),
            Component(rotated.sub_(means), given - mean_targets),
        ]

    def __call__(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """(F, N, K) scores, leave-one-out for a chain's own training samples, and the last chain's weights."""
        if targets.shape[2] >= MANY_CLASSES or self._groups is not None:
            return self._fold_by_fold(targets)
        targets = targets - self.used * targets.sum(1, keepdim=True) / self.used.sum(1, keepdim=True)
        # One wide product reads the features once for all folds.
        weights = torch.stack(
            [*map(torch.cholesky_solve, (targets.mT.contiguous() @ self.features).mT, self._factors)]
        )
        fitted = (weights.mT.flatten(0, 1) @ self.features.T).unflatten(0, (len(targets), -1)).mT
        return _left_out(fitted, targets, self._leverages[0] * self.used), weights[-1]

    def _fold_by_fold(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        scores = torch.empty_like(targets)
        for out, wanted, used, factor in zip(scores, targets, self.used, self._factors, strict=True):
            wanted = wanted.addcmul(used, wanted.sum(0) / used.sum(), value=-1)
            weights = torch.cholesky_solve(self.features.T @ wanted, factor)
            fitted = self.features @ weights
            if self._groups is None:
                out.copy_(_left_out(fitted, wanted, self._leverages[0] * used))
                continue
            mean_fitted, mean_wanted = group_means(fitted, self._groups), group_means(wanted, self._groups)
            out.copy_(_left_out(mean_fitted, mean_wanted, self._leverages[0] * used))
            out.add_(_left_out(fitted - mean_fitted, wanted - mean_wanted, self._leverages[1] * used))
        return scores, weights


def _left_out(fitted: Tensor, targets: Tensor, leverage: Tensor) -> Tensor:
    return fitted.addcmul(leverage, targets, value=-1).div_(1 - leverage)
