"""From the posterior to the chance that each label is wrong, for runs and audits alike."""

from collections.abc import Iterable

import attrs
import torch
from torch import Tensor

from nlcore.api import row_chunks
from nlcore.engine import Predictions

FEWEST_TO_SCORE = 5


@attrs.frozen(eq=False)
class ErrorScores:
    """How likely each of some samples' labels is to be wrong, and what it would then be."""

    log_odds: Tensor
    """That the label is wrong."""
    replacements: Tensor
    """The likeliest other class."""
    chances: Tensor
    """That class's."""

    @classmethod
    def of(cls, posterior_logits: Tensor, labels: Tensor) -> "ErrorScores":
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
    def joined(cls, parts: Iterable["ErrorScores"]) -> "ErrorScores":
        return cls(*map(torch.cat, zip(*map(attrs.astuple, parts), strict=True)))

    def without(self, reviewed: Tensor) -> "ErrorScores":
        """A reviewed label is never flagged."""
        return attrs.evolve(self, log_odds=self.log_odds.index_put((reviewed,), torch.tensor(-torch.inf)))

    def of_rows(self, rows: Tensor) -> "ErrorScores":
        return ErrorScores(*(each[rows] for each in attrs.astuple(self)))

    @classmethod
    def of_chunks(cls, posteriors: Iterable[Tensor], labels: Tensor) -> "ErrorScores":
        """From the posterior logits of these samples in order, some at a time."""
        parts, done = [], 0
        for posterior in posteriors:
            parts.append(cls.of(posterior, labels[done : done + len(posterior)]))
            done += len(posterior)
        return cls.joined(parts)

    @classmethod
    def of_unlabelled(cls, logits: Tensor) -> "ErrorScores":
        chunks = (logits[rows] for rows in row_chunks(*logits.shape))
        return cls.of_chunks(chunks, torch.full((len(logits),), -1))

    @classmethod
    def of_predictions(cls, predictions: Predictions, labels: Tensor) -> "ErrorScores":
        """No label of a class that is too small to predict is flagged."""
        found, chunks = predictions.out_of_fold, row_chunks(len(labels), len(predictions.class_sizes))
        scores = cls.of_chunks((found.posterior_logits(labels, rows) for rows in chunks), labels)
        log_odds = scores.log_odds
        if found.order is not None:
            places = torch.searchsorted(found.order.sort().values, found.order, right=True) - 1
            log_odds = log_odds.sort(descending=True).values[places]
        too_small = predictions.class_sizes[labels] < FEWEST_TO_SCORE
        return attrs.evolve(scores, log_odds=log_odds.masked_fill(too_small, -100))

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
