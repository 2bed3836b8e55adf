"""Picks the samples that a network is sure of, whose predicted class then stands in for the clean one."""

from torch import Tensor

from nl_plugins.maths.ranks import ranks_within
from nlcore import Context


def most_confident(p: Tensor, share: float) -> Tensor:
    """A mask of the most confident `share` of each predicted class, so that easy classes crowd out no hard ones."""
    confidence, guesses = p.max(1)
    return most_confident_of_each(guesses, confidence, share)


def most_confident_of_each(guesses: Tensor, confidence: Tensor, share: float) -> Tensor:
    ranks = ranks_within(guesses, confidence.argsort(descending=True, stable=True))
    return ranks < (share * guesses.bincount()).ceil()[guesses]


def distil(context: Context, p: Tensor, kept: Tensor) -> tuple[Tensor, Tensor]:
    """The ids of the distilled set, and a class for every sample.

    A class that `kept` misses gets the more confident half of the samples that are labelled with it.
    """
    kept, guesses = kept.clone(), p.argmax(1)
    present = guesses[kept].bincount(minlength=context.num_classes) > 0
    labelled = context.labels.bincount(minlength=context.num_classes) > 0
    missing = (labelled & ~present).nonzero().squeeze(1).tolist()
    if not kept.any():
        context.warn("The distilled set is empty. Each label's most confident samples are used in its place.")
    elif missing:
        context.warn("The distilled set misses a class. That label's most confident samples are added to it.")
    for label in missing:
        ids = (context.labels == label).nonzero().squeeze(1)
        chosen = ids[p[ids][:, label].argsort(descending=True, stable=True)[: (len(ids) + 1) // 2]]
        kept[chosen], guesses[chosen] = True, label
    return kept.nonzero().squeeze(1), guesses
