import attrs
import torch
from torch import Tensor

from nl_plugins.ensemble.members.linear import LinearBasis
from nl_plugins.maths.minimising import minimise
from nlcore import FittedModel, Folds, Member

_STEPS = 8  # a round, each of which goes on from the last one's weights


class _Solver:
    """Warm-started L-BFGS on all chains at once, preconditioned by the Hessian at equal probabilities."""

    def __init__(self, folds: Folds) -> None:
        self._basis, classes = folds.shared(LinearBasis), folds.num_classes
        ridge = self._basis.ridge
        # At equal probabilities, cross-entropy has 1 / K of the squared error's curvature.
        self._penalty = ridge.penalty / classes / 2
        self._preconditioner = ridge.basis.T / (ridge.spectrum / classes + self._penalty).sqrt().unsqueeze(1)
        self._slopes = torch.zeros(len(folds.used), classes, ridge.features.shape[1])
        self._offsets = torch.zeros(len(folds.used), classes, 1)

    def __call__(self, targets: Tensor) -> tuple[Tensor, FittedModel]:
        features, targets = self._basis.ridge.features, targets.mT.contiguous()
        sizes = targets.sum(2, keepdim=True) + 0.5
        log_prior = (sizes / len(features)).log()

        def weights_and_bias() -> tuple[Tensor, Tensor]:
            return self._slopes @ self._preconditioner, self._offsets / sizes.sqrt()

        def loss() -> Tensor:
            weights, bias = weights_and_bias()
            log_p = (weights @ features.T + (bias + log_prior)).log_softmax(1)
            return self._penalty * weights.square().sum() / 2 - targets.flatten() @ log_p.flatten()

        minimise(loss, self._slopes, self._offsets, steps=_STEPS)
        weights, bias = weights_and_bias()
        return (weights @ features.T).add_(bias).mT, self._basis.model(weights[-1].T, bias[-1, :, 0])


@attrs.define
class Logistic(Member):
    """Multinomial logistic regression, whose L2 penalty follows ridge regression's."""

    in_rounds = True

    def fit_chains(self, folds: Folds, targets: Tensor) -> tuple[Tensor, FittedModel]:
        return folds.shared(_Solver)(targets)
