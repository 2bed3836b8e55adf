"""What held-out predictions say of some samples' labels."""

from typing import Any

import attrs
import torch
from torch import Tensor

from nlcore.api import Data, Transition
from nlcore.panel.network import PanelNetwork
from nlcore.panel.reviews import taught


@attrs.frozen(eq=False)
class Verdict:
    logits: Tensor
    """(N, K): ln p of each sample's clean class, from models that did not train on it."""
    matrix: Tensor
    least_rate: float
    """The least share of wrong labels that would explain them, were the rest overlap."""
    sizes: Tensor
    """(K,): how many samples have each label, with copies counted once."""
    network: PanelNetwork | None = None
    shares: dict[str, float] = attrs.Factory(dict)
    """Each member's say."""
    guesses: Tensor = attrs.Factory(lambda self: self.logits.argmax(1), takes_self=True)
    """Of the held-out models, as they gave them."""
    groups: Tensor | None = None
    """(N,): copies, which shared a fold, share a number."""
    order: Tensor | None = None
    """(N,): if given, the lower this is, the more a label is doubted."""
    unlabelled: Tensor | None = None
    """(U, K): ln p of the samples that have no label."""
    posterior: Tensor | None = None
    """(N, K): its ln, where reviews have made it more than p and T."""

    @property
    def taught(self) -> bool:
        return self.posterior is not None

    def posterior_for(self, labels: Tensor) -> Tensor:
        """As logits."""
        if self.posterior is not None:
            return self.posterior
        return Transition(self.matrix).posterior_logits(self.logits, labels)

    def logits_of_all(self, data: Data, rows: Tensor | None) -> Tensor:
        """A row for every training sample. `rows` are those judged; one with no prediction has zeros."""
        logits = torch.zeros(len(data.train), len(data.classes))
        logits[rows] = self.logits
        if data.unlabelled_rows is not None and self.unlabelled is not None:
            logits[data.unlabelled_rows] = self.unlabelled
        return logits

    def of_rows(self, rows: Tensor) -> "Verdict":
        by_sample = {
            "logits": self.logits,
            "guesses": self.guesses,
            "groups": self.groups,
            "order": self.order,
        }
        own: dict[str, Any] = {name: each[rows] for name, each in by_sample.items() if each is not None}
        return attrs.evolve(self, posterior=None if self.posterior is None else self.posterior[rows], **own)

    def reviewed(self, labels: Tensor, clean: Tensor | None) -> "Verdict":
        """`clean` has each reviewed sample's class, and else -1. `labels` are those that the models learned."""
        if clean is None or (clean < 0).all():
            return self
        posterior, classes = taught(self.logits, self.matrix, labels, clean), len(self.matrix)
        matrix = Transition.counted(posterior.exp(), labels, classes, smoothing=1).matrix
        return attrs.evolve(self, posterior=posterior, matrix=matrix, least_rate=1, order=None)
