"""Calibrates a trained model for the clean class, by the likelihood p @ T of held-out noisy labels."""

import math

import attrs
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from nlcore.api import Calibration, Transition, before_review
from nlcore.engine.job import Job
from nlcore.engine.splits import spread

_FEWEST_LABELS, _FEWEST_ROWS, _MOST_SCORES = 10, 2000, 2**19
_MARGINS = torch.linspace(math.log(0.05), math.log(64), 72).exp()
"""The mean gaps between a sample's two largest logits that are tried."""
_USUAL_MARGIN, _PRIOR_SPREAD = 4.0, 1.5  # a weak log-normal prior, for labels that are too few to decide
_NOISE_LEVELS = 0.95 * torch.linspace(0, 1, 24).square()
_MOST_FLOOR, _FLOOR_OF_RATE = 0.02, 0.3


def fit_temperature(logits: Tensor, labels: Tensor, evidence: Tensor | None) -> float:
    """The posterior mean of ln temperature, on a grid.

    `evidence` is (N, K), each label's column of T. Without it, the noise is symmetric, and its rate is fitted too.
    """
    classes, (first, second) = logits.shape[1], logits.topk(2).values.T
    factors = _MARGINS / (first - second).mean().clamp_min(1e-6)

    def log_likelihood(factor: Tensor) -> Tensor:
        """One figure, or one for each noise level."""
        p = (factor * logits).softmax(1)
        if evidence is None:
            q = p.gather(1, labels.unsqueeze(1)) * (1 - _NOISE_LEVELS) + _NOISE_LEVELS / classes
        else:
            q = (p * evidence).sum(1, keepdim=True)
        return q.double().clamp_min(1e-12).log().sum(0)

    log_prior = -((_MARGINS / _USUAL_MARGIN).log() / _PRIOR_SPREAD).square() / 2
    joint = torch.stack([log_likelihood(factor) for factor in factors]) + log_prior.unsqueeze(1)
    posterior = (joint - joint.logsumexp((0, 1))).exp().float()
    return math.exp(-float(posterior.sum(1) @ factors.log()))


def floor_for(matrix: Tensor, labels: Tensor) -> float:
    """Mistakes that are not symmetric tend to follow the content, so the model makes some of them with confidence.

    Noisy labels cannot say how many. The floor keeps a little probability for those.
    """
    if Transition(matrix).is_symmetric:
        return 0.0
    return min(_MOST_FLOOR, _FLOOR_OF_RATE * max(0, 1 - float(matrix.diagonal()[labels].mean())))


def calibration_of(job: Job, matrix: Tensor | None) -> Calibration:
    """On the validation labels or, where the predictor's model stands alone, on all labels out of fold."""
    splits, networks, predictions = job.splits, job.strategy.predictors(), job.predictor.on_inputs
    stands_alone = predictions is not None and [*networks] == [predictions.network]
    rows = splits.labelled_rows if stands_alone and not job.predictor.forecasts else splits.validation_rows
    if not job.settings.validation.calibrate or len(rows) < _FEWEST_LABELS:
        return Calibration()
    rows = rows[spread(len(rows), max(_FEWEST_ROWS, _MOST_SCORES // job.context.num_classes))]
    logits = torch.cat([*job.context.held_out_logits(job.feed_of(rows), networks)]).float().cpu()
    if not logits.isfinite().all():
        return Calibration()
    if matrix is None:
        return Calibration(fit_temperature(logits, splits.labels[rows], None))
    former, reviewed = before_review(splits.data, splits.labels)
    evidence = Transition(matrix).column(former[rows])
    if reviewed is not None:  # a reviewed sample's class is known
        known = reviewed[rows] >= 0
        evidence[known] = one_hot(reviewed[rows][known], len(matrix)).float()
    return Calibration(fit_temperature(logits, former[rows], evidence), floor_for(matrix, former[rows]))


def with_class_weights(job: Job, calibration: Calibration) -> Calibration:
    """Balanced ones are 1 / the model's own mean p, since noise inflates a rare class's count of labels."""
    weights = job.class_weights
    if job.balances:
        rows = job.splits.labelled_rows
        rows = rows[spread(len(rows), max(_FEWEST_ROWS, _MOST_SCORES // job.context.num_classes))]
        passes = job.context.held_out_logits(job.feed_of(rows), job.strategy.predictors())
        sizes = torch.stack([calibration(logits.float()).softmax(1).sum(0).cpu() for logits in passes]).sum(0)
        weights = 1 / sizes.clamp_min(1)
    if weights is None:
        return calibration
    return attrs.evolve(calibration, log_weights=(weights / weights.max()).clamp_min(1e-30).log().tolist())
