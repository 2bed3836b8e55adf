"""From held-out predictions to the chance that each label is wrong: P(clean = k | x, y) ~ p_k(x) T[k, y]."""

import math

import torch
from torch import Tensor

from nlcore.transition import Transition

_FLOOR = 1e-9
_UNMIXING_STEPS = 8
# Chosen on CIFAR-10N and on synthetic noise. A steeper trend is the model's own errors, on nearly clean labels.
_QUARTERS_ON, _STEEPEST_TREND, _LARGEST_FACTOR = 4, 0.7, 2.0


def counted(logits: Tensor, labels: Tensor) -> Tensor:
    """T from the predictions. Half a count a row keeps a mistake that was never seen from being impossible."""
    classes, guesses = logits.shape[1], logits.argmax(1)
    sizes = guesses.bincount(minlength=classes).clamp_min(1).unsqueeze(1)
    counts = Transition.counted(guesses, labels, classes).matrix * sizes + 0.5 / classes
    return counts / counts.sum(1, keepdim=True)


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
    order = order[guesses[order].argsort(stable=True)]
    sizes = guesses.bincount()
    quarters = 4 * (order.argsort() - (sizes.cumsum(0) - sizes)[guesses]) // sizes[guesses]

    def log_odds(chosen: Tensor) -> tuple[float, float]:
        against, agreeing = float((disagrees & chosen).sum()) + 0.5, float((~disagrees & chosen).sum()) + 0.5
        return math.log(against / agreeing), 1 / against + 1 / agreeing

    (first, first_variance), (second, second_variance) = log_odds(quarters == 0), log_odds(quarters == 1)
    trend = max(0.0, second - first)
    trend *= max(0, 1 - (first_variance + second_variance) / max(trend**2, _FLOOR))
    hardest = log_odds(quarters < 2)[0] + _QUARTERS_ON * min(trend, _STEEPEST_TREND)
    return min(_LARGEST_FACTOR, math.exp(hardest - log_odds(quarters < 4)[0]))


def log_posterior(logits: Tensor, labels: Tensor, transition: Tensor, factor: float = 1.0) -> Tensor:
    """(N, K). `factor` scales the odds of every mistake in T."""
    weights = transition * factor
    weights.diagonal().copy_(transition.diagonal())
    return (logits + Transition(weights).column(labels).clamp_min(_FLOOR).log()).log_softmax(1)


def verdicts(posterior: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """From the log posterior: the log odds that each label is wrong, and its likeliest replacement."""
    own = labels.unsqueeze(1)
    others = posterior.scatter(1, own, -torch.inf)
    return others.logsumexp(1) - posterior.gather(1, own).squeeze(1), others.argmax(1)


def implied_transition(posterior: Tensor, labels: Tensor) -> Tensor:
    """T as the log posterior has it. An absent class keeps its label."""
    classes = posterior.shape[1]
    counts = torch.zeros(classes, classes).index_add_(0, labels, posterior.exp()).T.contiguous()
    counts.diagonal().add_(labels.bincount(minlength=classes) == 0).clamp_(min=_FLOOR)
    return counts / counts.sum(1, keepdim=True)
