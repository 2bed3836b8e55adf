"""What DivideMix and UNICON share: two networks train by MixMatch on a labelled and an unlabelled set each."""

from typing import Literal

import attrs
import torch
from attrs.validators import ge, gt, le
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss, one_hot

from nl_plugins.formulas import ramp
from nl_plugins.strategies.shared import (
    UTILIZER_WEIGHT_HELP,
    class_shares,
    prior_penalty,
    require_mixable,
    sharpen,
    utilized,
)
from nlcore import Batch, Epoch, Mixture, Strategy, WarmUp, option, state


def refine(labels: Tensor, clean: Tensor, p: Tensor) -> Tensor:
    """Each label, trusted as far as it is clean, and the prediction for the rest."""
    return p.lerp(one_hot(labels, p.shape[1]).float(), clean.unsqueeze(1))


@attrs.define
class MixMatch(Strategy):
    networks = 2
    utilizer = "optional"

    temperature: float = option(0.5, "Targets are sharpened by the power 1 / this.", gt(0))
    alpha: float = option(
        0.5, "Mixing weights come from Beta(alpha, alpha). The paper has 4 on CIFAR.", gt(0)
    )
    unlabelled_weight: float | None = option(
        None,
        "The paper's lambda_u. Its term is a mean over classes, so the default is 2.5 K: 25 at K = 10.",
        ge(0),
    )
    ramp: float = option(
        0.5, "The share of the stage over which lambda_u rises from 0; the code's is 0.055.", ge(0), le(1)
    )
    prior: Literal["labelled", "uniform"] = option(
        "labelled", "The class shares that the mean prediction is held to."
    )
    confidence_penalty: float = option(0.0, "Of the warm-up; the paper uses 1 under asymmetric noise.", ge(0))
    utilizer_weight: float = option(1.0, UTILIZER_WEIGHT_HELP, ge(0))
    clean: Tensor = state()
    """(2, N): how far each network trusts each label."""
    priors: Tensor = state()

    def published(self) -> dict[str, object]:
        return {"alpha": 4.0, "prior": "uniform", "ramp": 0.055}

    def divide(self) -> None:
        """Set `clean` for the coming epoch."""
        raise NotImplementedError

    def labelled(self) -> Tensor:
        """(2, N): a mask of the samples that keep their label."""
        raise NotImplementedError

    def views(self, batch: Batch) -> tuple[list[Tensor], list[Tensor]]:
        """The two that give the targets, and the two that train."""
        raise NotImplementedError

    def on_unlabelled(self, index: int, inputs: Tensor) -> Tensor | float:
        """A further loss for that network, on the training views of its unlabelled samples."""
        return 0.0

    def recipe(self) -> dict[str, object]:
        return {"train.batch_size": 64}

    def setup(self) -> None:
        require_mixable(self.context, type(self).__name__.lower())

    def warm_up(self) -> WarmUp:
        return WarmUp(share=0.3, confidence_penalty=self.confidence_penalty)

    def before_epoch(self, epoch: Epoch) -> None:
        labels, classes = self.context.labels, self.context.num_classes
        self.divide()
        self.priors = torch.stack([class_shares(labels[row], classes) for row in self.labelled()])
        if self.prior == "uniform":
            self.priors.fill_(1 / classes)

    def choose_samples(self, ids: Tensor) -> Tensor:
        """Four columns: the first network's labelled and unlabelled samples, then the second's."""
        masks = self.labelled()[:, ids]
        length, columns = int(masks.sum(1).min()), []
        for mask, clean in zip(masks, self.clean, strict=True):
            self.context.log_selection(ids, mask, clean[ids])
            if mask.all():
                self.context.warn(
                    "Every label looked clean, so labelled samples serve as the unlabelled too."
                )
            # Repeating a small unlabelled set would let a few wrong guesses outweigh a rare class's labels.
            unlabelled = torch.cat([_shuffled(ids[~mask]), _shuffled(ids[mask])])
            columns += [_shuffled(ids[mask])[:length], unlabelled[:length]]
        return torch.stack(columns, 1)

    def loss(self, batch: Batch) -> Tensor:
        # By network, and then labelled or not: the first views, followed by the second.
        guessing, training = (
            torch.cat([view.unflatten(0, (2, 2, -1)) for view in pair], 2) for pair in self.views(batch)
        )
        labels, ids = (column.view(2, 2, -1)[:, 0].repeat(1, 2) for column in (batch.labels, batch.ids))
        first, second = (
            self._mix_match(
                index,
                Batch(guessing[index, 0], labels[index], ids[index], batch.progress),
                guessing[index, 1],
                training[index].flatten(0, 1),
            )
            + self.on_unlabelled(index, training[index, 1])
            for index in (0, 1)
        )
        return first + second

    def _mix_match(self, index: int, labelled: Batch, unlabelled: Tensor, training: Tensor) -> Tensor:
        learner, peer = self.learners[index], self.learners[1 - index].network
        # One pass serves both the targets and the utilizer.
        with torch.set_grad_enabled(learner.utilizer is not None and self.utilizer_weight > 0):
            unmixed = learner.network(labelled.inputs)
        with torch.no_grad():
            refined = refine(labelled.labels, self.clean[index, labelled.ids], _over_views(unmixed.logits))
            guessed = _over_views(learner.network(unlabelled).logits) + _over_views(
                peer.eval()(unlabelled).logits
            )
            peer.train()
            targets = sharpen(torch.cat([refined, guessed / 2]), self.temperature)
        mixed = Mixture.drawn(training, self.alpha)
        logits, targets, count = learner.network(mixed(training)).logits, mixed(targets), len(labelled)
        weight = 2.5 * self.context.num_classes if self.unlabelled_weight is None else self.unlabelled_weight
        return (
            cross_entropy(logits[:count], targets[:count])
            + weight
            * ramp(labelled.progress, 0, self.ramp)
            * mse_loss(logits[count:].softmax(1), targets[count:])
            + prior_penalty(logits, self.priors[index])
            + utilized(learner, labelled, unmixed, self.utilizer_weight)
        )


def _over_views(logits: Tensor) -> Tensor:
    """The mean prediction over a sample's two views, once for each view."""
    return logits.softmax(1).view(2, -1, logits.shape[1]).mean(0).repeat(2, 1)


def _shuffled(ids: Tensor) -> Tensor:
    return ids[torch.randperm(len(ids), device=ids.device)]
