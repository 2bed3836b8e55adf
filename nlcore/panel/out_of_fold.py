"""Out-of-fold predictions of some samples' clean classes, with the T that goes with them."""

from typing import Any

import attrs
import torch
from torch import Tensor

from nlcore.api import Data, Transition
from nlcore.panel.network import PanelNetwork
from nlcore.panel.reviews import recalibrated_posterior


@attrs.frozen(eq=False)
class OutOfFold:
    logits: Tensor
    """(N, K): ln p of each sample's clean class, from models that did not train on it."""
    matrix: Tensor
    least_rate: float
    """The noise rate by likelihood alone, which takes other disagreements for overlap. 1 where that is in no doubt."""
    sizes: Tensor
    """(K,): how many samples have each label, with copies counted once."""
    network: PanelNetwork | None = None
    shares: dict[str, float] = attrs.Factory(dict)
    """Each member's share of the margin: its stacking weight times its mean margin, normalised."""
    guesses: Tensor = attrs.Factory(lambda self: self.logits.argmax(1), takes_self=True)
    """The out-of-fold models' own predicted classes."""
    groups: Tensor | None = None
    """(N,): copies, which shared a fold, share a number."""
    order: Tensor | None = None
    """(N,): if given, the lower this is, the likelier a label is to be wrong."""
    unlabelled: Tensor | None = None
    """(U, K): ln p of the samples that have no label."""
    posterior: Tensor | None = None
    """(N, K): ln of the posterior, if it was recalibrated on reviews and is no longer just p * T[:, y]."""

    @property
    def is_recalibrated(self) -> bool:
        return self.posterior is not None

    def posterior_for(self, labels: Tensor) -> Tensor:
        """As logits."""
        if self.posterior is not None:
            return self.posterior
        return Transition(self.matrix).posterior_logits(self.logits, labels)

    def logits_of_all(self, data: Data, rows: Tensor | None) -> Tensor:
        """A row for every training sample. `rows` are those predicted; one with no prediction has zeros."""
        logits = torch.zeros(len(data.train), len(data.classes))
        logits[rows] = self.logits
        if data.unlabelled_rows is not None and self.unlabelled is not None:
            logits[data.unlabelled_rows] = self.unlabelled
        return logits

    def of_rows(self, rows: Tensor) -> "OutOfFold":
        by_sample = {
            "logits": self.logits,
            "guesses": self.guesses,
            "groups": self.groups,
            "order": self.order,
        }
        own: dict[str, Any] = {name: each[rows] for name, each in by_sample.items() if each is not None}
        return attrs.evolve(self, posterior=None if self.posterior is None else self.posterior[rows], **own)

    def recalibrated(self, labels: Tensor, clean: Tensor | None) -> "OutOfFold":
        """`clean` has each reviewed sample's class, and else -1. `labels` are those that the models learned."""
        if clean is None or (clean < 0).all():
            return self
        posterior, classes = recalibrated_posterior(self.logits, self.matrix, labels, clean), len(self.matrix)
        matrix = Transition.counted(posterior.exp(), labels, classes, smoothing=1).matrix
        return attrs.evolve(self, posterior=posterior, matrix=matrix, least_rate=1, order=None)
