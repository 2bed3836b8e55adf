"""What a predictor gives."""

from collections.abc import Mapping
from typing import Any

import attrs
import torch
from torch import Tensor

from nlcore.api.fitted import FittedModel
from nlcore.api.registry import discover
from nlcore.api.sparse_scores import row_chunks
from nlcore.api.transition import Transition


@attrs.frozen(eq=False)
class OutOfFold:
    """Each sample's prediction from a model that trained on no sample of its group."""

    logits: Tensor
    """(N, K). With a `transition`, ln p of the clean class. Without one they predict the noisy label, and nl
    splits them into p and T. Where they are many, `collect_logits` keeps them small."""
    transition: Transition | None = None
    model: FittedModel | None = attrs.field(default=None, kw_only=True)
    """Gives such logits for new samples. It may become the run's model."""
    unlabelled: Tensor | None = attrs.field(default=None, kw_only=True)
    """(U, K): such logits of the samples that have no label."""
    shares: Mapping[str, float] = attrs.field(factory=dict, kw_only=True)
    """An ensemble's members, by name, with each one's share of the margin."""
    least_rate: float = attrs.field(default=1.0, kw_only=True)
    """The noise rate by likelihood alone, which takes other disagreements for overlap. 1 gives no such warning."""
    guesses: Tensor = attrs.field(
        default=attrs.Factory(lambda self: self.logits.argmax(1), takes_self=True), kw_only=True
    )
    """(N,): the models' own predicted classes."""
    order: Tensor | None = attrs.field(default=None, kw_only=True)
    """(N,): if given, the lower this is, the likelier a label is to be wrong."""
    posterior: Tensor | None = attrs.field(default=None, kw_only=True)
    """(N, K): ln of the posterior, if it was recalibrated on reviews and is no longer just p * T[:, y]."""
    _p_wrong_before_reviews: Tensor | None = attrs.field(default=None, kw_only=True)

    @property
    def matrix(self) -> Tensor:
        assert self.transition, "These logits are not yet split into p and T."
        return self.transition.matrix

    def posterior_logits(self, labels: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """Of these rows, so that a reader can take a chunk at a time. `labels` are those of all."""
        if self.posterior is not None:
            return self.posterior[rows]
        return Transition(self.matrix).posterior_logits(self.logits[rows], labels[rows])

    def p_wrong_before_reviews(self, labels: Tensor) -> Tensor:
        """(N,): the chance that each label is wrong, by the noisy labels alone."""
        if self._p_wrong_before_reviews is not None:
            return self._p_wrong_before_reviews
        right = [
            self.posterior_logits(labels, rows).softmax(1).gather(1, labels[rows, None])
            for rows in row_chunks(*self.logits.shape)
        ]
        return 1 - torch.cat(right).squeeze(1)

    def of_rows(self, rows: Tensor) -> "OutOfFold":
        by_sample = ("logits", "guesses", "order", "posterior", "_p_wrong_before_reviews")
        values = {name.lstrip("_"): getattr(self, name) for name in by_sample}
        chosen: dict[str, Any] = {
            name: each.index_select(0, rows) for name, each in values.items() if each is not None
        }
        return attrs.evolve(self, **chosen)

    def recalibrated(
        self, labels: Tensor, reviewed: Tensor | None, features: Tensor | None = None
    ) -> "OutOfFold":
        """With the posterior and the T that the reviews show. The first two arguments are those of the `Task`.

        With `features`, centred and on one scale, a model of the reviews alone has a say too.
        """
        if reviewed is None or (reviewed < 0).all() or self.posterior is not None:
            return self
        posterior = discover().function("learning from reviews")(
            self.logits[:], self.matrix, labels, reviewed, features
        )
        transition = Transition.counted(posterior.exp(), labels, len(self.matrix), smoothing=1)
        return attrs.evolve(
            self,
            posterior=posterior,
            transition=transition,
            least_rate=1,
            order=None,
            p_wrong_before_reviews=self.p_wrong_before_reviews(labels),
        )
