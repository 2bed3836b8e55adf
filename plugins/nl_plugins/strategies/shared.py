"""Small formulas that several strategies use."""

import math

import torch
from torch import Tensor

from nl_plugins.maths.ranks import ranks_within
from nlcore import Batch, Context, InputKind, Learner, Output, UsageError

UTILIZER_WEIGHT_HELP = "The weight of the utilizer's loss, if the run has one."


def class_shares(labels: Tensor, num_classes: int) -> Tensor:
    return labels.bincount(minlength=num_classes) / len(labels)


def prior_penalty(logits: Tensor, prior: Tensor) -> Tensor:
    """KL(prior || the batch's mean prediction), which keeps self-labelling from collapsing to few classes."""
    log_mean = logits.log_softmax(1).logsumexp(0) - math.log(len(logits))
    return (torch.xlogy(prior, prior) - prior * log_mean).sum()


def sharpen(p: Tensor, temperature: float) -> Tensor:
    return (p.log() / temperature).softmax(1)


def smallest_of_each_label(losses: Tensor, labels: Tensor, count: int) -> Tensor:
    """(N,): a mask of each label's `count` smallest losses, or of all where it has fewer."""
    return ranks_within(labels, losses.argsort(stable=True)) < count


def require_mixable(context: Context, name: str) -> None:
    if not (kind := InputKind.of(context.input_shape)).dtype.is_floating_point:
        raise UsageError(f"{name} mixes inputs, which it cannot do with {kind.name}. Add --freeze.")


def utilized(learner: Learner, batch: Batch, output: Output, weight: float) -> Tensor | float:
    """The loss of the estimator and utilizer that a user has added to a method that needs none."""
    return weight * learner.loss(batch, output) if learner.utilizer and weight else 0.0


def with_feature_dropout(inputs: Tensor, means: Tensor, share: float) -> Tensor:
    """That share of the features take their means, for the whole batch alike. The others are scaled up."""
    kept = torch.rand(inputs.shape[1], device=inputs.device) >= share
    return torch.lerp(means, inputs, kept / (1 - share))
