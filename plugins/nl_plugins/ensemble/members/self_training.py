import attrs
import torch
from torch import Tensor
from torch.nn.functional import normalize

from nl_plugins.ensemble.members.linear import Affine
from nl_plugins.ensemble.members.neighbours import (
    MOST_DIRECTIONS,
    MOST_LANDMARKS,
    leave_one_out_votes,
    links,
    on_sphere,
    partly_whitened,
    sphere_height,
)
from nl_plugins.maths.discriminant import discriminant
from nlcore import FittedModel, Folds, Member

_STEPS, _BALANCING_STEPS = 2, 5  # budgets, as each step is repeated for every chain and round
_SHARPENING = 3  # of the neighbours' votes


class _PseudoLabelling:
    def __init__(self, folds: Folds) -> None:
        features, unlabelled = folds.features, folds.unlabelled
        assert unlabelled is not None
        centre = unlabelled.mean(0)
        width = min(MOST_DIRECTIONS, *unlabelled.shape)
        _, spreads, directions = torch.svd_lowrank(unlabelled - centre, width, niter=2)
        self._projection = Affine(weights=directions, bias=-centre @ directions)
        self._points, self._others = self._projection(features), self._projection(unlabelled)
        self._variances = spreads.square() / len(unlabelled) + 1e-12
        whitened = self._others / partly_whitened(self._variances)
        whitened = on_sphere(whitened, sphere_height(whitened))
        self._links = links(whitened, whitened[:MOST_LANDMARKS])

    def _fitted(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        sizes = targets.sum(0) + 1e-3
        slope = self._points.T @ targets / sizes / (self._variances + self._variances.mean()).unsqueeze(1)
        rotation, bias = discriminant(self._points @ slope, targets)
        slope = slope @ rotation
        for _ in range(_STEPS):
            p = (self._others @ slope + bias).softmax(1)
            p = (_SHARPENING * leave_one_out_votes(*self._links, p, MOST_LANDMARKS)[0]).softmax(1)
            for _ in range(
                _BALANCING_STEPS
            ):  # to the labelled shares, or a broad class would swallow its neighbours
                p = normalize(p * sizes / p.sum(0), p=1)
            slope, bias = discriminant(torch.cat([self._points, self._others]), torch.cat([targets, p]))
        return slope, bias

    def __call__(self, targets: Tensor) -> tuple[Tensor, FittedModel]:
        fits = [self._fitted(each) for each in targets]
        slope, bias = fits[-1]
        model = Affine(weights=self._projection.weights @ slope, bias=self._projection.bias @ slope + bias)
        return torch.stack([self._points @ slope + bias for slope, bias in fits]), model


@attrs.define
class SelfTraining(Member):
    """Linear discriminant analysis, fitted again with its own pseudo-labels, smoothed over each sample's neighbours.

    It takes part only where there are unlabelled samples, a tenth as many as labelled ones or more.
    """

    in_rounds = True

    def fit_chains(self, folds: Folds, targets: Tensor) -> tuple[Tensor, FittedModel] | None:
        return None if folds.unlabelled is None else folds.shared(_PseudoLabelling)(targets)
