from typing import Literal

import attrs
import torch
from attrs.validators import gt, lt
from torch import Tensor
from torch.nn.functional import cross_entropy

from nl_plugins.strategies.loss_mixture import clean_probability
from nl_plugins.strategies.mix_match import MixMatch
from nlcore import Batch, Network, option


def margin_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """(N,): p_r / (p_r + p_y), where r is the likeliest class other than the label y."""
    own = labels.unsqueeze(1)
    return (logits.scatter(1, own, -torch.inf).amax(1) - logits.gather(1, own).squeeze(1)).sigmoid()


@attrs.define
class DivideMix(MixMatch):
    """Two networks divide the samples for each other into labelled and unlabelled, and train by MixMatch.

    Before each epoch, a mixture of two Gaussians over one network's losses gives each label a clean
    probability for the other. Labels are refined by it, and unlabelled samples get both networks' guess.
    Targets are averaged over two views, sharpened, and mixed along with the inputs. An epoch is one pass
    over the smaller labelled set, with as many unlabelled samples. The model is the mean of both logits.

    **The defaults are not the paper's**, which assume a long run on equal classes.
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
    departures = (
        "Both networks train in the same steps, where the code gives each its own half of the epoch. The labelled"
        " set is cut to the smaller of the two, and the mixture's clean probability never rises with the loss."
    )

    division: Literal["margin", "cross-entropy"] = option(
        "margin", "One mixture over each label's margins, or the paper's one over all cross-entropies."
    )
    threshold: float = option(
        0.5, "The clean probability above which a sample keeps its label.", gt(0), lt(1)
    )
    second_view: Literal["weak", "run"] = option(
        "weak", "With run, the two views are equal where the run has no augmentation.", formerly="run"
    )

    def published(self) -> dict[str, object]:
        return super().published() | {"division": "cross-entropy", "second_view": "run"}

    def views(self, batch: Batch) -> tuple[list[Tensor], list[Tensor]]:
        pair = [batch.inputs, batch.view("weak" if self.second_view == "weak" else None)]
        return pair, pair

    def divide(self) -> None:
        self.clean = torch.stack([self._divide(learner.network) for learner in reversed(self.learners)])

    def labelled(self) -> Tensor:
        return self._labelled(self.clean)

    def _labelled(self, clean: Tensor) -> Tensor:
        return clean.cpu().double().gt(self.threshold).to(clean.device)  # in float32, a threshold near 1 is 1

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
