"""From the posterior to the chance that each label is wrong. A run and an audit judge alike."""

from collections.abc import Iterable

import attrs
import torch
from torch import Tensor

from nlcore.panel.verdict import Verdict

FEWEST_TO_JUDGE = 5


@attrs.frozen(eq=False)
class Doubts:
    """About some samples' labels."""

    log_odds: Tensor
    """That the label is wrong."""
    replacements: Tensor
    """The likeliest other class."""
    chances: Tensor
    """That class's."""

    @classmethod
    def of(cls, posterior_logits: Tensor, labels: Tensor) -> "Doubts":
        """A label of -1 is none, and so not wrong."""
        own = labels.unsqueeze(1) == torch.arange(posterior_logits.shape[1])
        others = posterior_logits.masked_fill(own, -torch.inf)
        log_odds = others.logsumexp(1) - posterior_logits.gather(1, labels.clamp_min(0).unsqueeze(1)).squeeze(
            1
        )
        best, replacements = others.max(1)
        chances = (best - posterior_logits.logsumexp(1)).exp()
        return cls(log_odds.masked_fill(labels < 0, -torch.inf), replacements, chances)

    @classmethod
    def joined(cls, parts: Iterable["Doubts"]) -> "Doubts":
        return cls(*map(torch.cat, zip(*map(attrs.astuple, parts), strict=True)))

    def without(self, reviewed: Tensor) -> "Doubts":
        """A reviewed label is never doubted."""
        return attrs.evolve(self, log_odds=self.log_odds.index_put((reviewed,), torch.tensor(-torch.inf)))

    def of_rows(self, rows: Tensor) -> "Doubts":
        return Doubts(*(each[rows] for each in attrs.astuple(self)))

    @classmethod
    def held_out(cls, verdict: Verdict, labels: Tensor) -> "Doubts":
        doubts = cls.of(verdict.posterior_for(labels), labels)
        log_odds = doubts.log_odds
        if verdict.order is not None:
            places = torch.searchsorted(verdict.order.sort().values, verdict.order, right=True) - 1
            log_odds = log_odds.sort(descending=True).values[places]
        return attrs.evolve(
            doubts, log_odds=log_odds.masked_fill(verdict.sizes[labels] < FEWEST_TO_JUDGE, -100)
        )

    @property
    def p_wrong(self) -> Tensor:
        """Rounded as the CSV has it, so that a reader who filters on it gets the flagged rows."""
        return self.log_odds.double().sigmoid().round(decimals=10)

    @property
    def flagged(self) -> Tensor:
        return self.p_wrong > 0.5

    @property
    def ranking(self) -> Tensor:
        return self.log_odds.argsort(descending=True, stable=True)

    def suggestions(self, labels: Tensor) -> Tensor:
        return torch.where(self.flagged | (labels < 0), self.replacements, labels)
