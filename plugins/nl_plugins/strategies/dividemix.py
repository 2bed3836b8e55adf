from typing import Literal

import attrs
import torch
from attrs.validators import ge, gt, le, lt
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss, one_hot

from nl_plugins.formulas import ramp
from nl_plugins.strategies.loss_mixture import clean_probability
from nl_plugins.strategies.shared import class_shares, prior_penalty
from nlcore import Batch, Epoch, InputKind, Network, Strategy, UsageError, WarmUp, option, state


def margin_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """(N,): p_r / (p_r + p_y), where r is the likeliest class other than the label y."""
    own = labels.unsqueeze(1)
    return (logits.scatter(1, own, -torch.inf).amax(1) - logits.gather(1, own).squeeze(1)).sigmoid()


def sharpen(p: Tensor, temperature: float) -> Tensor:
    return (p.log() / temperature).softmax(1)


def refine(labels: Tensor, clean: Tensor, p: Tensor) -> Tensor:
    """Each label, trusted as far as it is clean, and the prediction for the rest."""
    return p.lerp(one_hot(labels, p.shape[1]).float(), clean.unsqueeze(1))


@attrs.define
class DivideMix(Strategy):
    """Two networks divide the samples for each other into labelled and unlabelled, and train by MixMatch.

    Before each epoch, a mixture of two Gaussians over one network's losses gives each label a clean
    probability for the other. Labels are refined by it, and unlabelled samples get both networks' guess.
    Targets are averaged over two views, sharpened, and mixed along with the inputs. An epoch is one pass
    over the smaller labelled set, with as many unlabelled samples. The model is the mean of both logits.

    The defaults depart from the paper where it assumes a long run on equal classes; options lead back.
    Each label has its own mixture, as a shared one drops rare classes. It reads the margin against the
    strongest rival class: on cross-entropies it splits off only the few absurd labels, and keeps those that
    go to one similar class. The mean prediction is held to the labelled set's class shares, not to equal
    ones. alpha is the paper's for Clothing1M, and the warm-up and the ramp take larger shares.

    A class with no clean-looking label keeps its better half. An unlabelled set that is too small, or
    empty, is filled up with labelled samples; the released code repeats it.

    With an estimator or a utilizer, each network adds that loss on its unmixed labelled views. The labelled
    set then stands in for any set that they would choose, such as kMEIDTM's distilled one, so a learned T
    describes the noise that is left in it. The MEIDTM paper reports this pairing without describing it:
    this is our own reading.
    """

    paper = "Li, Socher and Hoi, ICLR 2020"
    networks = 2
    utilizer = "optional"

    division: Literal["margin", "cross-entropy"] = option(
        "margin", "One mixture over each label's margins, or the paper's one over all cross-entropies."
    )
    threshold: float = option(
        0.5, "The clean probability above which a sample keeps its label.", gt(0), lt(1)
    )
    temperature: float = option(0.5, "Targets are sharpened by the power 1 / this.", gt(0))
    alpha: float = option(
        0.5, "Mixing weights come from Beta(alpha, alpha). The paper has 4 on CIFAR.", gt(0)
    )
    unlabelled_weight: float | None = option(
        None,
        "The paper's lambda_u. Its term is a mean over classes, so the default is 2.5 K: the code's 25 at K = 10.",
        ge(0),
    )
    ramp: float = option(
        0.5, "The share of the stage over which lambda_u rises from 0; the code's is 0.055.", ge(0), le(1)
    )
    prior: Literal["labelled", "uniform"] = option(
        "labelled", "The class shares that the mean prediction is held to."
    )
    confidence_penalty: float = option(0.0, "Of the warm-up; the paper uses 1 under asymmetric noise.", ge(0))
    utilizer_weight: float = option(1.0, "The weight of the utilizer's loss, if the run has one.", ge(0))
    clean: Tensor = state()
    """(2, N): the clean probabilities that each network trains by, which come from the other."""
    priors: Tensor = state()

    def recipe(self) -> dict[str, object]:
        return {"train.batch_size": 64}

    def setup(self) -> None:
        if not (kind := InputKind.of(self.context.input_shape)).dtype.is_floating_point:
            raise UsageError(f"dividemix mixes inputs, which it cannot do with {kind.name}. Add --freeze.")

    def warm_up(self) -> WarmUp:
        return WarmUp(share=0.3, confidence_penalty=self.confidence_penalty)

    def before_epoch(self, epoch: Epoch) -> None:
        labels, classes = self.context.labels, self.context.num_classes
        self.clean = torch.stack([self._divide(learner.network) for learner in reversed(self.learners)])
        self.priors = torch.stack([class_shares(labels[row], classes) for row in self._labelled(self.clean)])
        if self.prior == "uniform":
            self.priors.fill_(1 / classes)

    def _labelled(self, clean: Tensor) -> Tensor:
        return clean.double() > self.threshold  # in float32, a threshold near 1 is 1

    def _divide(self, network: Network) -> Tensor:
        labels = self.context.labels
        logits = self.context.predict(network)
        if self.division == "margin":
            losses = margin_losses(logits, labels)
            clean = torch.empty_like(losses)
            for label in labels.unique():
                clean[labels == label] = clean_probability(losses[labels == label])
        else:
            losses = cross_entropy(logits, labels, reduction="none")
            clean = clean_probability(losses)
        for label in labels[~torch.isin(labels, labels[self._labelled(clean)])].unique():
            self.context.warn("No label of a class looked clean, so its smaller-loss half stays labelled.")
            members = labels == label
            clean[members & (losses <= losses[members].median())] = 1
        return clean

    def choose_samples(self, ids: Tensor) -> Tensor:
        """Four columns: the first network's labelled and unlabelled samples, then the second's."""
        masks = self._labelled(self.clean[:, ids])
        length, columns = int(masks.sum(1).min()), []
        for mask in masks:
            if mask.all():
                self.context.warn(
                    "Every label looked clean, so labelled samples serve as the unlabelled too."
                )
            # Repeating a small unlabelled set would let a few wrong guesses outweigh a rare class's labels.
            unlabelled = torch.cat([_shuffled(ids[~mask]), _shuffled(ids[mask])])
            columns += [_shuffled(ids[mask])[:length], unlabelled[:length]]
        return torch.stack(columns, 1)

    def loss(self, batch: Batch) -> Tensor:
        views = torch.stack([batch.inputs, batch.view()]).unflatten(1, (4, -1))
        blocks = [block.flatten(0, 1) for block in views.unbind(1)]
        labels, ids = (column.view(4, -1).repeat(1, 2) for column in (batch.labels, batch.ids))
        first, second = (
            self._mix_match(index, Batch(blocks[at], labels[at], ids[at], batch.progress), blocks[at + 1])
            for index, at in enumerate((0, 2))
        )
        return first + second

    def _mix_match(self, index: int, labelled: Batch, unlabelled: Tensor) -> Tensor:
        """One network's loss. `labelled` and `unlabelled` each hold their first views, then their second."""
        learner, peer = self.learners[index], self.learners[1 - index].network
        utilized = learner.utilizer is not None and self.utilizer_weight > 0
        with torch.set_grad_enabled(utilized):  # one pass serves both the targets and the utilizer
            unmixed = learner.network(labelled.inputs)
        with torch.no_grad():
            refined = refine(labelled.labels, self.clean[index, labelled.ids], _over_views(unmixed.logits))
            guessed = _over_views(learner.network(unlabelled).logits) + _over_views(
                peer.eval()(unlabelled).logits
            )
            peer.train()
            targets = sharpen(torch.cat([refined, guessed / 2]), self.temperature)
        inputs, targets = self._mix(torch.cat([labelled.inputs, unlabelled]), targets)
        logits, count = learner.network(inputs).logits, len(labelled)
        weight = 2.5 * self.context.num_classes if self.unlabelled_weight is None else self.unlabelled_weight
        loss = (
            cross_entropy(logits[:count], targets[:count])
            + weight
            * ramp(labelled.progress, 0, self.ramp)
            * mse_loss(logits[count:].softmax(1), targets[count:])
            + prior_penalty(logits, self.priors[index])
        )
        return loss + self.utilizer_weight * learner.loss(labelled, unmixed) if utilized else loss

    def _mix(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        draw = float(torch.distributions.Beta(self.alpha, self.alpha).sample())
        share, partners = min(draw, 1 - draw), torch.randperm(len(inputs), device=inputs.device)
        return inputs.lerp(inputs[partners], share), targets.lerp(targets[partners], share)


def _over_views(logits: Tensor) -> Tensor:
    """The mean prediction over a sample's two views, once for each view."""
    return logits.softmax(1).view(2, -1, logits.shape[1]).mean(0).repeat(2, 1)


def _shuffled(ids: Tensor) -> Tensor:
    return ids[torch.randperm(len(ids), device=ids.device)]
