from collections.abc import Mapping

import attrs
import torch
from attrs.validators import ge
from torch import Tensor

from nl_plugins.ensemble.panel import StackedEnsemble
from nl_plugins.maths.noise_rate import Identified, beats_class_prior
from nl_plugins.maths.stacking import NoiseFit, Stacking, counted_evidence, sharpened_to_margin
from nlcore import FittedModel, Member, option, parts


class Unscaled(FittedModel):
    def forward(self, inputs: Tensor) -> Tensor:
        return inputs


@attrs.define
class Clusters(StackedEnsemble):
    """The panel cut down for estimators that ask it every epoch: two members and two rounds.

    It takes classes to be clusters. So its second round counts every disagreement as noise, where the likelihood
    would leave mistakes that follow the inputs in p. It takes the features' scale as it is, and never assumes
    symmetric noise. Where the features say nothing of the labels, p is the class prior.
    """

    members: Mapping[str, Member] = parts(Member, ("lda", "neighbours"), "Its members.")
    rounds: int = option(
        2, "How often the members are fitted: first to the labels, then to the posterior.", ge(1)
    )
    stops_early: bool = option(False, "Drop a round that fits the noisy labels worse than the one before.")
    may_be_symmetric: bool = option(False, "Take T as symmetric, unless the labels show otherwise.")

    def scaling(self, inputs: Tensor, targets: Tensor) -> FittedModel:
        return Unscaled()

    def round_evidence(self, fit: NoiseFit, scores: Tensor) -> Tensor:
        confident = sharpened_to_margin(fit.stacking, scores, fit.columns)(scores).softmax(1)
        return counted_evidence(confident, fit.columns)

    def identified(self, scores: Tensor, fit: NoiseFit, linear_scores: Tensor | None) -> Identified:
        if beats_class_prior(fit):
            return super().identified(scores, fit, linear_scores)
        # An estimator would take a p that is confident for no reason as a sign of heavy noise.
        labels = fit.columns.labels
        log_prior = (labels.bincount(minlength=fit.columns.num_classes).clamp_min(1) / len(labels)).log()
        stacking = Stacking(torch.zeros_like(fit.stacking.weights), log_prior)
        return Identified(stacking, torch.eye(len(log_prior)), 0, 0)
