import math

import attrs
import torch
from attrs.validators import ge, gt, le
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from nl_plugins.strategies.mix_match import MixMatch
from nl_plugins.strategies.shared import smallest_of_each_label
from nlcore import Batch, Trainable, option, state

_PROJECTED_WIDTH = 128


def divergence(p_label: Tensor) -> Tensor:
    """Jensen and Shannon's, in bits, between a one-hot label and a prediction that gives it this chance."""
    return 1 + (torch.xlogy(p_label, p_label) - torch.xlogy(1 + p_label, 1 + p_label)) / (2 * math.log(2))


def clean_share(divergences: Tensor, high: float, filtering: float) -> float:
    """The share below the mean, which is lowered towards the least where it is `high`."""
    mean = divergences.mean()
    cutoff = mean - (mean - divergences.min()) / filtering if mean >= high else mean
    return float((divergences < cutoff).float().mean())


def contrastive_loss(projected: Tensor, temperature: float) -> Tensor:
    """SimCLR's: each of the first views must find its second among all the others, and the reverse."""
    unit, rows = normalize(projected), torch.arange(len(projected), device=projected.device)
    similarity = (unit @ unit.T / temperature).masked_fill(rows == rows.unsqueeze(1), -torch.inf)
    return cross_entropy(similarity, rows.roll(len(rows) // 2))


@attrs.define
class Unicon(MixMatch):
    """DivideMix's training on an equal number of labels from each class, with a contrastive loss on the rest.

    Each label's Jensen-Shannon divergence d from the two networks' mean prediction is taken before each epoch.
    The share R of divergences below their mean says how many labels are right, and each class keeps its
    R N / K smallest, trusted by 1 - d. Weak views give the targets, and strong ones train.

    An epoch costs seven to ten plain ones. So with the compute of 20 of those it is still underfitted, and trails
    `ce` on Fashion-MNIST under `small-cnn`, which memorises few wrong labels. Give it its full length.

    Divergences are in bits, which the cutoff of 0.7 needs. The defaults for mixing, the prior, the warm-up and the
    ramp are those of nl's `dividemix`, and it takes an estimator or a utilizer as that does.
    """

    paper = "Karim, Rizve, Rahnavard, Mian and Shah, CVPR 2022"
    departures = (
        "Both networks train in the same steps and on one division, where the code divides again between them. "
        "The strong view is RandAugment with cut-out, and not the authors' own policy."
    )

    high_divergence: float = option(0.7, "The paper's d_mu: from this mean on, fewer are kept.", ge(0), le(1))
    filtering: float = option(5.0, "The paper's tau: the cutoff then falls by (mean - least) / this.", ge(1))
    contrastive_weight: float = option(0.025, "The paper's lambda_C.", ge(0))
    contrastive_temperature: float = option(0.05, "The paper's kappa.", gt(0))
    trusted_below: float = option(0.0, "A label with a smaller divergence is trusted wholly.", ge(0), le(1))
    batch_norm: bool = option(False, "End the contrastive projection with BatchNorm.")
    kept: Tensor = state()
    projections: list[nn.Module] = state()

    def published(self) -> dict[str, object]:
        return super().published() | {
            "ramp": 0.047,
            "unlabelled_weight": 30.0,
            "trusted_below": 0.5,
            "batch_norm": True,
        }

    def setup(self) -> None:
        super().setup()
        self.projections = [nn.Linear(learner.network.width, _PROJECTED_WIDTH) for learner in self.learners]
        if self.batch_norm:
            self.projections = [
                nn.Sequential(linear, nn.BatchNorm1d(_PROJECTED_WIDTH, track_running_stats=False))
                for linear in self.projections
            ]

    def trains(self) -> list[Trainable]:
        return [Trainable(projection) for projection in self.projections]

    def divide(self) -> None:
        labels = self.context.labels
        p = torch.stack([self.context.predict(learner.network).softmax(1) for learner in self.learners]).mean(
            0
        )
        divergences = divergence(p.gather(1, labels.unsqueeze(1)).squeeze(1))
        share = clean_share(divergences, self.high_divergence, self.filtering)
        self.kept = smallest_of_each_label(
            divergences, labels, max(1, round(share * len(labels) / p.shape[1]))
        )
        self.clean = (1 - divergences * (divergences >= self.trusted_below)).clamp(0, 1).repeat(2, 1)

    def labelled(self) -> Tensor:
        return self.kept.expand(2, -1)

    def views(self, batch: Batch) -> tuple[list[Tensor], list[Tensor]]:
        return [batch.inputs, batch.view("weak")], [batch.view("strong"), batch.view("strong")]

    def on_unlabelled(self, index: int, inputs: Tensor) -> Tensor | float:
        if not self.contrastive_weight:
            return 0.0
        projected = self.projections[index](self.learners[index].network(inputs).features)
        loss = contrastive_loss(projected, self.contrastive_temperature)
        self.context.log("contrastive_loss", loss)
        return self.contrastive_weight * loss
