"""Ridge regression for every fold at once. Its leave-one-out error is known in closed form, and sets its penalty."""

import torch
from torch import Tensor
from torch.nn.functional import pad

MANY_CLASSES = 128
"""From here, a row of scores is long enough to work along, and transposing all of them costs too much."""
_MOST_FOR_PENALTY = 4096  # samples, on which the one penalty is chosen
_LEAST_LEFT = 1e-3  # of a sample's error, once it has pulled the fit towards itself


def best_penalty(
    rotated: Tensor, spectrum: Tensor, moments: Tensor, targets: Tensor, count: int
) -> tuple[float, float, Tensor]:
    """The penalty, its leave-one-out error and the leverages, for some samples in the Gram matrix's eigenbasis."""
    scale, squares, tried = float(spectrum.mean()) + 1e-12, rotated.square(), []
    for penalty in (scale * torch.logspace(-4, 2, 13)).tolist():
        shrunk = 1 / (spectrum + penalty)
        leverage = (squares @ shrunk).clamp_max(1 - _LEAST_LEFT)
        left = (1 - 1 / count - leverage).clamp_min(_LEAST_LEFT)
        misses = (targets - rotated @ (moments * shrunk.unsqueeze(1))) / left.unsqueeze(1)
        # A fit that passes through every sample leaves 0 / 0, which says nothing.
        error = float(misses.square().sum(1).mean()) if left.median() > 10 * _LEAST_LEFT else torch.inf
        tried.append((penalty, error, leverage))
    return min(tried, key=lambda each: each[1])


class Ridge:
    """`features` are centred and in random order, and `used` is (F, N): which samples each fit may see.

    Scores have no intercept: how common a class is, is for the stacking's offsets to say.
    """

    def __init__(self, features: Tensor, used: Tensor, given: Tensor) -> None:
        self.features, self.used = features, used.unsqueeze(2)
        left_out = [(part := features[~rows]).T.matmul(part) for rows in used]
        gram, given = sum(left_out[1:], left_out[0]), given - given.mean(0)
        gram.diagonal().add_(1e-6)  # equal rows would leave only rounding errors, on which eigh fails
        spectrum, self.basis = torch.linalg.eigh(gram)
        self.spectrum = spectrum.clamp_min(0)
        some, moments = slice(_MOST_FOR_PENALTY), self.basis.T @ (features.T @ given)
        self.penalty, _, leverage = best_penalty(
            features[some] @ self.basis, self.spectrum, moments, given[some], len(given)
        )
        # Among many samples, each one's pull on its own prediction is small, and the mean will do.
        self._leverage = pad(
            leverage, (0, len(features) - len(leverage)), value=float(leverage.mean())
        ).unsqueeze(1)
        gram.diagonal().add_(self.penalty + 1e-6 * self.spectrum[-1])
        self._factors = [torch.linalg.cholesky(gram - part) for part in left_out]

    def __call__(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """(F, N, K) scores, leave-one-out for a chain's own training samples, and the last chain's weights."""
        if targets.shape[2] >= MANY_CLASSES:
            return self._fold_by_fold(targets)
        targets = targets - self.used * targets.sum(1, keepdim=True) / self.used.sum(1, keepdim=True)
        # One wide product reads the features once for all folds.
        weights = torch.stack(
            [*map(torch.cholesky_solve, (targets.mT.contiguous() @ self.features).mT, self._factors)]
        )
        fitted = (weights.mT.flatten(0, 1) @ self.features.T).unflatten(0, (len(targets), -1)).mT
        own = self._leverage * self.used
        return (fitted - own * targets) / (1 - own), weights[-1]

    def _fold_by_fold(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        scores = torch.empty_like(targets)
        for out, wanted, used, factor in zip(scores, targets, self.used, self._factors, strict=True):
            wanted = wanted.addcmul(used, wanted.sum(0) / used.sum(), value=-1)
            weights, own = torch.cholesky_solve(self.features.T @ wanted, factor), self._leverage * used
            torch.mm(self.features, weights, out=out).addcmul_(own, wanted, value=-1).div_(1 - own)
        return scores, weights
