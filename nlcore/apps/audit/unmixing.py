"""Where an audit trains networks and no estimator gives them: p and T, from held-out predictions."""

import math

from torch import Tensor

from nlcore.api import Transition
from nlcore.panel.sampling import ranks_within

_FLOOR = 1e-9
_UNMIXING_STEPS = 8
# Chosen on CIFAR-10N and on synthetic noise. A steeper trend is the model's own errors, on nearly clean labels.
_QUARTERS_ON, _STEEPEST_TREND, _LARGEST_FACTOR = 4, 0.7, 2.0


def counted(logits: Tensor, labels: Tensor) -> Tensor:
    return Transition.counted(logits.argmax(1), labels, logits.shape[1], smoothing=0.5).matrix


def unmixed(log_q: Tensor, labels: Tensor) -> Tensor:
    """ln p from a model of the noisy labels, whose q is p @ T. Unlike T's inverse, EM keeps p positive."""
    transition, q = counted(log_q, labels), log_q.softmax(1).clamp_min(_FLOOR)
    p = q.clone()
    for _ in range(_UNMIXING_STEPS):
        p.mul_((q / (p @ transition)) @ transition.T).clamp_(min=_FLOOR)
    return p.log_()


def hard_sample_factor(logits: Tensor, labels: Tensor) -> float:
    """How the odds of a wrong label on the hardest samples, where the call is close, compare with T's.

    Counting blames the labels for the model's own errors, and misses that people err most on hard samples.
    On its surer half the model is seldom wrong, so disagreement there is noise. The trend from the first
    quarter to the second is carried on to the hard end, as far as it stands out from chance.
    """
    top = logits.topk(2)
    guesses, disagrees = top.indices[:, 0], top.indices[:, 0] != labels
    order = (top.values[:, 1] - top.values[:, 0]).argsort(stable=True)
    quarters = 4 * ranks_within(guesses, order) // guesses.bincount()[guesses]

    def log_odds(chosen: Tensor) -> tuple[float, float]:
        against, agreeing = float((disagrees & chosen).sum()) + 0.5, float((~disagrees & chosen).sum()) + 0.5
        return math.log(against / agreeing), 1 / against + 1 / agreeing

    (first, first_variance), (second, second_variance) = log_odds(quarters == 0), log_odds(quarters == 1)
    trend = max(0.0, second - first)
    trend *= max(0, 1 - (first_variance + second_variance) / max(trend**2, _FLOOR))
    hardest = log_odds(quarters < 2)[0] + _QUARTERS_ON * min(trend, _STEEPEST_TREND)
    return min(_LARGEST_FACTOR, math.exp(hardest - log_odds(quarters < 4)[0]))


def on_hard_samples(logits: Tensor, labels: Tensor) -> Transition:
    """The counted T, with the odds of every mistake scaled. Its rows no longer sum to 1, which Bayes' rule allows."""
    matrix = counted(logits, labels)
    return Transition((matrix * hard_sample_factor(logits, labels)).diagonal_scatter(matrix.diagonal()))
