"""Recalibrates the posterior on reviewed labels, which show the mistakes that a model has learned with the labellers.

It is a multinomial logistic regression of the clean class on the noisy label, the out-of-fold p and the scores of a
model of the reviews alone. That holds however the samples were picked from an audit's list, as the pick rests on what
the regression reads.
"""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from nl_plugins.maths.minimising import minimise

_CERTAIN = 1e4
_BANDS = (-8.0, -4.0, -2.0, 0.0, 2.0, 4.0, 8.0)  # of the log-odds that a label is wrong
_FEWEST_PSEUDO_REVIEWS, _MOST_ROWS = 50, 4000
_PENALTIES, _MOST_FOR_RIDGE = (0.1, 0.3, 1, 3, 10), 2000  # the first in units of a sample's squared length
_MOST_DIRECTIONS = 256
_SHARED_SPREAD, _OWN_SPREAD = 2.0, 1.0  # of the priors, on the weights of all classes and on those of one


def _with_certain(logits: Tensor, clean: Tensor) -> Tensor:
    """ln of the posterior, where `clean` has each reviewed sample's class and else -1."""
    return (logits + _CERTAIN * (clean.unsqueeze(1) == torch.arange(logits.shape[1]))).log_softmax(1)


def _pseudo_review_weights(posterior: Tensor, labels: Tensor, reviewed: Tensor, others: Tensor) -> Tensor:
    """The weights of some other samples, which stand in for the reviews that a random pick would have added.

    Without them, a review of the worst suspects would be stretched to samples that are nothing like those.
    """
    rows = torch.cat([reviewed, others])
    wrong = 1 - posterior[rows, labels[rows]].double()
    seen, unseen = torch.bucketize(wrong.logit(), wrong.new_tensor(_BANDS)).tensor_split([len(reviewed)])
    have, sizes = (bands.bincount(minlength=len(_BANDS) + 1) for bands in (seen, unseen))
    lacking = (sizes / max(1, len(others)) * max(_FEWEST_PSEUDO_REVIEWS, len(reviewed)) - have).clamp_min(0)
    return (lacking / sizes.clamp_min(1))[unseen]


def _scores_by_reviews(features: Tensor, reviewed: Tensor, clean: Tensor, classes: int) -> Tensor:
    """(N, K): ridge regression on the reviewed samples alone, each of which is left out of its own score.

    It can see what the noisy labels never show, such as a class that a rule always gives another's name. So few
    labels can fit only the main directions, so it reads principal components, and the strongest most.
    """
    some = features[:: 1 + len(features) // _MOST_ROWS]
    _, strengths, directions = torch.svd_lowrank(some, min(_MOST_DIRECTIONS, *some.shape))
    features = features @ (directions * strengths.sqrt())
    targets, known = one_hot(clean[reviewed], classes).float(), features[reviewed]
    targets, gram = targets - targets.mean(0), (known @ known.T).double()
    spectrum, basis = torch.linalg.eigh(gram)
    fits = []
    for penalty in _PENALTIES:
        inverse = (basis / (spectrum + penalty * gram.diagonal().mean() + 1e-12)) @ basis.T
        dual = inverse @ targets.double()
        fits.append((dual.float(), (dual / inverse.diagonal().unsqueeze(1)).float()))
    dual, misses = min(fits, key=lambda fit: float(fit[1].square().sum()))
    scores: Tensor = (features @ (known.T @ dual)).index_put_((reviewed,), targets - misses)
    return scores / scores.std().clamp_min(1e-6)


def recalibrated_posterior(
    logits: Tensor, matrix: Tensor, labels: Tensor, clean: Tensor, features: Tensor | None = None
) -> Tensor:
    """(N, K): ln of the posterior. `labels` are as they were before the review, and `features` are centred."""
    classes, evidence = logits.shape[1], matrix.T.clamp_min(1e-6).log()
    generator, most = torch.Generator().manual_seed(0), max(500, min(_MOST_ROWS, 2**19 // classes))
    order = torch.randperm(len(labels), generator=generator)
    reviewed, others = order[clean[order] >= 0][:most], order[clean[order] < 0][:most]
    by_reviews = torch.zeros_like(logits)
    if features is not None:
        by_reviews = _scores_by_reviews(features, reviewed[:_MOST_FOR_RIDGE], clean, classes)

    def terms(rows: Tensor) -> Tensor:
        gaps = logits[rows] - logits[rows].amax(1, keepdim=True)
        own = one_hot(labels[rows], classes).float()
        return torch.stack(
            [gaps, evidence[labels[rows]], own, -(-gaps).log1p(), gaps.softmax(1), by_reviews[rows]], 2
        )

    joint = logits + evidence[labels]
    rows, posterior = torch.cat([reviewed, others]), joint.softmax(1)
    targets = torch.cat([one_hot(clean[reviewed], classes), posterior[others]])
    weights = torch.cat(
        [torch.ones(len(reviewed)), _pseudo_review_weights(posterior, labels, reviewed, others)]
    )
    fitted = terms(rows)
    units = _SHARED_SPREAD / fitted.std((0, 1)).clamp_min(1)
    shared, offsets, pairs = torch.zeros(len(units)), torch.zeros(classes), torch.zeros(classes, classes)

    def corrected(rows: Tensor, terms: Tensor) -> Tensor:
        return (
            joint[rows]
            + terms @ (units * shared)
            + _OWN_SPREAD * (offsets + pairs.index_select(0, labels[rows]))
        )

    def loss() -> Tensor:
        prior = sum(each.square().sum() for each in (shared, offsets, pairs)) / 2
        return weights @ cross_entropy(corrected(rows, fitted), targets, reduction="none") + prior

    minimise(loss, shared, offsets, pairs)
    parts = torch.arange(len(labels)).split(max(1, 2**22 // classes))
    return _with_certain(torch.cat([corrected(part, terms(part)) for part in parts]), clean)
