"""The member that learns from unlabelled samples too. Its stacking weight says whether that helps."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from nlcore.panel.members import discriminant, leave_one_out_votes
from nlcore.panel.terms import Affine, Term, links, on_sphere

_MOST_DIRECTIONS, _MOST_LANDMARKS = 128, 4096
_STEPS, _BALANCING_STEPS = 2, 5
_SHARPENING = 3  # of the neighbours' votes


class SelfTraining:
    """Linear discriminant analysis, fitted again with its own pseudo-labels, smoothed over each sample's neighbours."""

    def __init__(self, features: Tensor, unlabelled: Tensor) -> None:
        centre = unlabelled.mean(0)
        width = min(_MOST_DIRECTIONS, *unlabelled.shape)
        _, spreads, directions = torch.svd_lowrank(unlabelled - centre, width, niter=2)
        self._onto = Affine(weights=directions, bias=-centre @ directions)
        self._points, self._others = self._onto(features), self._onto(unlabelled)
        self._variances = spreads.square() / len(unlabelled) + 1e-12
        toned = self._others / (self._variances + self._variances.mean()) ** 0.25
        toned = on_sphere(toned, toned.square().sum(1).mean().sqrt() / 2)
        self._links = links(toned, toned[:_MOST_LANDMARKS])

    def _fitted(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        sizes = targets.sum(0) + 1e-3
        slope = self._points.T @ targets / sizes / (self._variances + self._variances.mean()).unsqueeze(1)
        turn, bias = discriminant(self._points @ slope, targets)
        slope = slope @ turn
        for _ in range(_STEPS):
            p = (self._others @ slope + bias).softmax(1)
            p = (_SHARPENING * leave_one_out_votes(*self._links, p, _MOST_LANDMARKS)[0]).softmax(1)
            for _ in range(_BALANCING_STEPS):  # or a broad class would swallow its neighbours
                p = normalize(p * sizes / p.sum(0), p=1)
            slope, bias = discriminant(torch.cat([self._points, self._others]), torch.cat([targets, p]))
        return slope, bias

    def __call__(self, targets: Tensor) -> tuple[Tensor, Term]:
        fits = [self._fitted(each) for each in targets]
        slope, bias = fits[-1]
        term = Affine(weights=self._onto.weights @ slope, bias=self._onto.bias @ slope + bias)
        return torch.stack([self._points @ slope + bias for slope, bias in fits]), term
