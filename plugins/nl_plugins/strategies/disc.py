import math

import attrs
import torch
from attrs.validators import ge, gt, le
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from nl_plugins.formulas import generalised
from nl_plugins.strategies.shared import UTILIZER_WEIGHT_HELP, require_mixable, utilized
from nlcore import Batch, Epoch, Mixture, Strategy, option, state

_EXPONENT, _HIGHEST_THRESHOLD = 0.7, 0.99


def divided(p: Tensor, thresholds: Tensor, labels: Tensor, offset: float) -> tuple[Tensor, Tensor]:
    """From both views' p (N, 2, K) and thresholds (N, 2): how many views pass, and the class to mix, or -1."""
    passes = (p[torch.arange(len(p), device=p.device), :, labels] > thresholds).sum(1)
    confidence, guesses = p.mean(1).max(1)
    sure = confidence > (thresholds.mean(1) + offset).clamp_max(_HIGHEST_THRESHOLD)
    return passes, labels.where(passes > 0, guesses.where(sure, -1))


@attrs.define
class Disc(Strategy):
    """One network, two views, and for each sample a threshold that rises as the network grows sure of it.

    A view's threshold is a running mean of its largest probability, from 0. A label whose probability passes in
    both views is clean, and trains by cross-entropy. One that passes in one view is hard, and trains by GCE. Of
    the rest, those predicted well above their thresholds take the predicted class. All three sets also train mixed.

    An epoch costs three plain ones. So with the compute of 20 of those it is still underfitted, and trails `ce` on
    Fashion-MNIST under `small-cnn`, which memorises few wrong labels. Give it its full length.

    The running mean's momentum follows the run's length, so that a short run gets as far as the paper's
    200 epochs do. Mixtures train by cross-entropy, as in the released code.
    With an estimator or a utilizer, that loss on the whole weak view is added, which the paper does not do.
    """

    paper = "Li, Han, Shan and Chen, CVPR 2023"
    departures = "The strong view is RandAugment with cut-out, and not the authors' own policy."
    utilizer = "optional"

    start: float = option(
        0.15, "The share of the stage that trains on every label; the paper's is 0.1.", ge(0), le(1)
    )
    memory: float = option(
        0.2,
        "The running mean's span, as a share of the stage. The paper's 0.99 is 0.5, and its 0.95 is 0.1.",
        gt(0),
    )
    offset: float = option(0.5, "The paper's sigma: how far a new class must be above the thresholds.", ge(0))
    hard_weight: float = option(1.0, "The paper's lambda_h.", ge(0))
    alpha: float = option(5.0, "Mixing weights come from Beta(alpha, alpha).", ge(0))
    utilizer_weight: float = option(1.0, UTILIZER_WEIGHT_HELP, ge(0))
    p: Tensor = state()
    """(N, 2, K): from each sample's latest step, in the weak view and the strong."""
    thresholds: Tensor = state()
    passes: Tensor | None = state()
    classes: Tensor = state()

    def published(self) -> dict[str, object]:
        return {"start": 0.1, "memory": 0.5}

    def setup(self) -> None:
        require_mixable(self.context, "disc")
        self.p = torch.zeros(len(self.context.labels), 2, self.context.num_classes)
        self.thresholds = torch.zeros(len(self.p), 2)

    def before_epoch(self, epoch: Epoch) -> None:
        labels = self.context.labels
        if epoch.index >= self.context.share_of_epochs(self.start):
            self.passes, self.classes = divided(self.p, self.thresholds, labels, self.offset)
            ids = torch.arange(len(labels), device=labels.device)
            self.context.log_selection(
                ids, self.passes > 0, (self.p[ids, :, labels] - self.thresholds).amax(1)
            )
            self.context.log("corrected", ((self.passes == 0) & (self.classes >= 0)).float().mean())
        self.thresholds = self.p.amax(2).lerp(self.thresholds, math.exp(-1 / (self.memory * epoch.count)))

    def loss(self, batch: Batch) -> Tensor:
        (learner,) = self.learners
        views = batch.view("weak"), batch.view("strong")
        output = learner.network(torch.cat(views))
        logits = output.logits.unflatten(0, (2, -1))
        self.p[batch.ids] = logits.detach().softmax(2).transpose(0, 1)
        added = utilized(learner, batch, output[: len(batch)], self.utilizer_weight)
        losses = cross_entropy(output.logits, batch.labels.repeat(2), reduction="none").view(2, -1)
        if self.passes is None:
            return losses.sum(0).mean() + added
        passes, classes = self.passes[batch.ids], self.classes[batch.ids]
        losses = losses * (passes == 2) + self.hard_weight * generalised(losses, _EXPONENT) * (passes == 1)
        loss = losses.sum(0).mean() + added
        if not (kept := classes >= 0).any():
            return loss
        targets = one_hot(classes[kept], self.context.num_classes).float()
        for view in views:
            mixed = Mixture.drawn(targets, self.alpha)
            loss = loss + cross_entropy(learner.network(mixed(view[kept])).logits, mixed(targets))
        return loss
