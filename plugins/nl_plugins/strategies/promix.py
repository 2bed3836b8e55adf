import math

import attrs
import torch
from attrs.validators import ge, gt, le
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from nl_plugins.formulas import ramp
from nl_plugins.strategies.fmix import pasted
from nl_plugins.strategies.shared import (
    UTILIZER_WEIGHT_HELP,
    require_mixable,
    sharpen,
    smallest_of_each_label,
    utilized,
)
from nl_plugins.utilizers.shared import by_class_count
from nlcore import Batch, Epoch, Mixture, Output, Strategy, Trainable, WarmUp, option, state

_MOST_RELIABLE, _TEMPERATURE = 0.9, 0.5
_BIAS_SPAN = 0.085  # of the stage: the code's momentum of 0.9999, over its steps


def with_guesses(reliable: Tensor, p: Tensor, threshold: float) -> Tensor:
    """Adds the most confident samples on which both networks' p, (2, B, K), agree, up to nine tenths of the batch."""
    confidence, guesses = p.max(2)
    agreed = (guesses[0] == guesses[1]) & (confidence > threshold).all(0) & ~reliable
    ranks = (-confidence.mean(0) * agreed).argsort(stable=True).argsort()
    return reliable | (agreed & (ranks < int(_MOST_RELIABLE * len(reliable)) - reliable.sum()))


@attrs.define
class ProMix(Strategy):
    """Two networks train on a reliable set that grows, by weak views, strong views, mixup and FMix.

    The set holds each class's smallest losses; any label that the network is very sure of; and, late in the run,
    samples on whose class both networks surely agree. The rest train only a second head, towards sharpened
    predictions, and only early on. Each set's mean prediction is a bias, which is taken off the guesses and added
    to the logits in the loss. The model is the mean of both networks' first heads.

    An epoch costs over six plain ones. So with the compute of 20 of those it is still underfitted, and trails `ce`
    on Fashion-MNIST under `small-cnn`, which memorises few wrong labels. Give it its full length.

    Schedules are shares of the run, and the warm-up's is larger than the authors'.
    With an estimator or a utilizer, that loss on the whole weak view is added, which the paper does not do.
    """

    paper = "Xiao, Dong, Wang, Feng, Wu, Chen and Zhao, IJCAI 2023"
    departures = (
        "Both heads share the mixed inputs, which the code draws for each. FMix's share is at most a half, and "
        "the second head starts as a copy of the first. The strong view is RandAugment with cut-out, and not the "
        "authors' own policy."
    )
    networks = 2
    utilizer = "optional"

    share: float = option(0.5, "The paper's R: each class keeps its R N / K smallest losses.", gt(0), le(1))
    threshold: float | None = option(
        None, "The paper's tau. By default 0.99 up to 10 classes, falling to 0.95 at 100.", gt(0), le(1)
    )
    debiasing: float | None = option(
        None, "The bias's weight. By default 0.8 up to 10 classes, falling to 0.5 at 100.", ge(0)
    )
    ramp: float = option(
        0.085, "The share of the stage over which the further views' losses rise.", ge(0), le(1)
    )
    ramp_start: float = option(
        0.0, "How far that ramp has come. The code's counts the warm-up.", ge(0), le(1)
    )
    guessing: float = option(0.58, "The share of the stage after which labels are guessed.", ge(0), le(1))
    unreliable_weight: float = option(0.1, "The paper's lambda_u, which acts during twice the ramp.", ge(0))
    alpha: float = option(4.0, "Mixup's weights come from Beta(alpha, alpha).", ge(0))
    utilizer_weight: float = option(1.0, UTILIZER_WEIGHT_HELP, ge(0))
    heads: list[nn.Module] = state()
    small: Tensor = state()
    """(2, N): each network's small losses."""
    biases: Tensor = state()
    """(2, 2, K): each network's mean prediction on its reliable set, and on the rest."""

    def published(self) -> dict[str, object]:
        return {"ramp_start": 0.2}

    def setup(self) -> None:
        require_mixable(self.context, "promix")
        classes = self.context.num_classes
        self.heads = [nn.Linear(learner.network.width, classes) for learner in self.learners]
        self.biases = torch.full((2, 2, classes), 1 / classes)

    def warm_up(self) -> WarmUp:
        return WarmUp(share=0.3)

    def after_warm_up(self) -> None:
        for head, learner in zip(self.heads, self.learners, strict=True):
            head.load_state_dict(learner.network.head.state_dict())

    def trains(self) -> list[Trainable]:
        return [Trainable(head) for head in self.heads]

    def before_epoch(self, epoch: Epoch) -> None:
        context, labels = self.context, self.context.labels
        count = math.ceil(self.share * len(labels) / context.num_classes)
        losses = (
            cross_entropy(context.predict(each.network), labels, reduction="none") for each in self.learners
        )
        self.small = torch.stack([smallest_of_each_label(each, labels, count) for each in losses])

    def loss(self, batch: Batch) -> Tensor:
        weak, strong = batch.view("weak"), batch.view("strong")
        outputs = [learner.network(weak) for learner in self.learners]
        p = torch.stack([output.logits.detach().softmax(1) for output in outputs])
        threshold, losses = self.threshold or by_class_count(p.shape[2], 0.99, 0.95), []
        for index, (learner, output) in enumerate(zip(self.learners, outputs, strict=True)):
            own = p[index].gather(1, batch.labels.unsqueeze(1)).squeeze(1)
            kept = self.small[index, batch.ids] | (own > threshold)
            reliable = with_guesses(kept, p, threshold) if batch.progress > self.guessing else kept
            self.context.log_selection(batch.ids, kept, own)
            self.context.log("reliable", reliable.float().mean())
            loss = self._loss(index, batch, (weak, strong), output, kept, reliable)
            losses.append(loss + utilized(learner, batch, output, self.utilizer_weight))
            step = min(1, len(batch) / (_BIAS_SPAN * len(self.context.labels) * self.context.epochs))
            for bias, rows in zip(self.biases[index], (reliable, ~reliable), strict=True):
                if rows.any():
                    bias.lerp_(p[index, rows].mean(0).clamp_min(1e-6), step)
        return torch.stack(losses).sum()

    def _loss(
        self,
        index: int,
        batch: Batch,
        views: tuple[Tensor, Tensor],
        weak: Output,
        kept: Tensor,
        reliable: Tensor,
    ) -> Tensor:
        network, head, classes = self.learners[index].network, self.heads[index], self.context.num_classes
        debiasing = by_class_count(classes, 0.8, 0.5) if self.debiasing is None else self.debiasing
        bias, other_bias = debiasing * self.biases[index].log()
        progress = batch.progress + self.ramp_start * self.ramp
        rise, loss = ramp(progress, 0, self.ramp), weak.logits.new_zeros(())

        def both_heads(output: Output, targets: Tensor) -> Tensor:
            return cross_entropy(output.logits + bias, targets) + cross_entropy(
                head(output.features) + bias, targets
            )

        early = progress < 2 * self.ramp and self.unreliable_weight > 0 and not reliable.all()
        strong = network(views[1]) if early else None
        if strong:
            rows = ~reliable
            guesses = sharpen((weak.logits.detach()[rows] - other_bias).softmax(1), _TEMPERATURE)
            first, second = (
                cross_entropy(head(each.features[rows]) + other_bias, guesses) for each in (weak, strong)
            )
            loss = self.unreliable_weight * ramp(progress, 0, 2 * self.ramp) * (first + rise * second)
        if not reliable.any():
            return loss
        targets = one_hot(batch.labels.where(kept, (weak.logits - bias).argmax(1))[reliable], classes).float()
        inputs = views[0][reliable]
        mixed, masked = Mixture.drawn(inputs, self.alpha), Mixture.drawn(inputs, 1)
        further = (
            both_heads(strong[reliable] if strong else network(views[1][reliable]), targets)
            + both_heads(network(mixed(inputs)), mixed(targets))
            + both_heads(network(pasted(inputs, masked.partners, masked.share)), masked(targets))
        )
        return loss + both_heads(weak[reliable], targets) + rise * further
