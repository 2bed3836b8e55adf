from collections.abc import Mapping

import attrs
import torch
from attrs.validators import ge
from torch import Tensor

from nl_plugins.ensemble.panel import StackedEnsemble
from nl_plugins.ensemble.rounds import Fitted
from nl_plugins.maths.noise_rate import Identified, beats_class_prior
from nl_plugins.maths.stacking import NoiseFit, Stacking, counted_evidence, sharpened_to_margin
from nlcore import FittedModel, Member, Predictor, option, parts


class Unscaled(FittedModel):
    def forward(self, inputs: Tensor) -> Tensor:
        return inputs


@attrs.define
class Clusters(StackedEnsemble):
    """The panel cut down for estimators that ask it every epoch: two members and two rounds, for any number of classes.

    It takes classes to be clusters. So its second round counts every disagreement as noise, where the likelihood
    would leave mistakes that follow the inputs in p. It takes the features' scale as it is, and never assumes
    symmetric noise. Where the features say nothing of the labels, p is the class prior.
    """

    most_classes = Predictor.most_classes

    members: Mapping[str, Member] = parts(Member, ("lda", "neighbours"), "Its members.")
    rounds: int = option(
        2, "How often the members are fitted: first to the labels, then to the posterior.", ge(1)
    )
    stops_early: bool = option(False, "Drop a round that fits the noisy labels worse than the one before.")
    may_be_symmetric: bool = option(False, "Take T as symmetric, unless the labels show otherwise.")

    def scaling(self, inputs: Tensor, targets: Tensor) -> FittedModel:
        return Unscaled()

    def round_evidence(self, fit: NoiseFit, scores: Tensor, labels: Tensor) -> Tensor:
        confident = sharpened_to_margin(fit.stacking, scores)(scores).softmax(1)
        return counted_evidence(confident, labels)

    def identified(self, fitted: Fitted, labels: Tensor, fit: NoiseFit) -> Identified:
        if beats_class_prior(fit, labels):
            return super().identified(fitted, labels, fit)
        # An estimator would take a p that is confident for no reason as a sign of heavy noise.
        log_prior = (labels.bincount() / len(labels)).log()
        stacking = Stacking(torch.zeros_like(fit.stacking.weights), log_prior)
        return Identified(stacking, torch.eye(len(log_prior)), 0, 0)
