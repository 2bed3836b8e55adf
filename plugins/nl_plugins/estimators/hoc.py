import math

import attrs
import torch
from attrs.validators import ge
from torch import Tensor
from torch.nn.functional import normalize, pad

from nl_plugins.estimators.constant import ConstantEstimator
from nlcore import InputKind, UsageError, WarmUp, option

_MOST_CLASSES = 256
_ROWS_AT_ONCE = 512


def count_triples(features: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    """(K, K, K): how often a sample and its two nearest others, by cosine, have the labels (a, b, c)."""
    features = normalize(features)
    nearest = []
    for start in range(0, len(features), _ROWS_AT_ONCE):
        similarities = features[start : start + _ROWS_AT_ONCE] @ features.T
        similarities.diagonal(start).fill_(-torch.inf)
        nearest.append(similarities.topk(2).indices)
    first, second = labels[torch.cat(nearest)].T
    triples: Tensor = (labels * num_classes + first) * num_classes + second
    return triples.bincount(minlength=num_classes**3).view(num_classes, num_classes, num_classes)


def consensus(prior: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The chances of one, two and three labels that are drawn for the same clean class."""
    joint = matrix.T * prior
    return joint.sum(1), joint @ matrix, (joint.unsqueeze(1) * matrix.T) @ matrix


def fit_consensus(triples: Tensor, steps: int, decay: bool = True) -> Tensor:
    """The T whose consensus comes closest to these (K, K, K) shares."""
    observed = triples.sum((1, 2)), triples.sum(2), triples
    prior = observed[0].clamp_min(1e-12).log().requires_grad_()
    scores = (5 * torch.eye(len(triples), device=triples.device) - 1).requires_grad_()
    adam = torch.optim.Adam([prior, scores])
    for step in range(steps):
        adam.param_groups[0]["lr"] = 0.1 * (1 - step / steps) if decay else 0.1
        adam.zero_grad()
        expected = consensus(prior.softmax(0), scores.softmax(1))
        torch.stack([torch.dist(*pair) for pair in zip(expected, observed, strict=True)]).sum().backward()
        adam.step()
    return scores.detach().softmax(1)


@attrs.define
class Hoc(ConstantEstimator):
    """Takes a sample and its two nearest neighbours to share a clean class, and fits T to how their labels agree.

    Inputs that are features are used themselves, standardised, and need no warm-up. Images go through the
    warmed-up network; the paper's frozen, pretrained one is `--pretrained --warmup-epochs 0`. Where
    neighbours often differ in class, that counts as noise too. It takes up to 256 classes: memory is K^3.

    The authors run 50 rounds and 1500 steps at a constant rate. Here the rate falls to 0, which settles in
    fewer steps. A label with fewer than three samples
    can show no consensus, and keeps an identity row.
    """

    paper = "Zhu, Song and Liu, ICML 2021"
    departures = "The class prior starts at the labels' shares."
    tolerance = 0.2

    samples: int = option(15_000, "Drawn in each round, to look for neighbours among.", ge(3))
    rounds: int | None = option(None, "By default, enough to draw each sample twice, up to 50.", ge(1))
    steps: int = option(300, "Of Adam, to fit T.", ge(1))
    decay: bool = option(True, "Let Adam's rate fall to 0 over those steps.")

    def published(self) -> dict[str, object]:
        return {"rounds": 50, "steps": 1500, "decay": False}

    def setup(self) -> None:
        classes = self.context.num_classes
        if classes > _MOST_CLASSES:
            raise UsageError(
                f"The estimator hoc fits a table of K x K x K label triples, and so takes up to {_MOST_CLASSES} "
                f"classes, not {classes:,}. Choose an estimator such as confident-joint."
            )
        if len(self.context.labels) < 3:
            raise UsageError("The estimator hoc needs three training samples: one and its two neighbours.")
        self.matrix = torch.eye(classes)

    @property
    def _given_features(self) -> bool:
        return InputKind.of(self.context.input_shape).name == "features"

    def warm_up(self) -> WarmUp | None:
        return None if self._given_features else WarmUp()

    def after_warm_up(self) -> None:
        labels, classes = self.context.labels, self.context.num_classes
        rounds = self.rounds or min(50, math.ceil(2 * len(labels) / self.samples))
        triples = labels.new_zeros(classes, classes, classes)
        for _ in range(rounds if len(labels) > self.samples else 1):
            ids = torch.randperm(len(labels), device=labels.device)[: self.samples]
            triples += count_triples(self._features(ids), labels[ids], classes)
        self.matrix = fit_consensus(triples / triples.sum(), self.steps, self.decay)
        rare = labels.bincount(minlength=classes) < 3
        if rare.any():
            self.context.warn(
                "A label has fewer than three samples, so hoc takes its class to have no noise."
            )
            self.matrix[rare] = torch.eye(classes, device=labels.device)[rare]

    def _features(self, ids: Tensor) -> Tensor:
        network = self.learner.network
        passes = self.context.outputs(network, ids)
        if not self._given_features:
            return torch.cat([output.features for _, output in passes])
        inputs = torch.cat([batch.inputs for batch, _ in passes])
        # Without a constant column, the cosine of one or two features could not tell near from far.
        return pad((inputs - network.mean) / network.std, (0, 1), value=1.0)
