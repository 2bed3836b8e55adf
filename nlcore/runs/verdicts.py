"""From the posterior to the chance that each label is wrong. A run and an audit judge alike."""

import numpy as np
import torch
from torch import Tensor

from nlcore.api import Transition, ids_of
from nlcore.engine import Job
from nlcore.store import issues


def verdicts(posterior_logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The log odds that each label is wrong, and its likeliest replacement."""
    own = labels.unsqueeze(1)
    others = posterior_logits.scatter(1, own, -torch.inf)
    return others.logsumexp(1) - posterior_logits.gather(1, own).squeeze(1), others.argmax(1)


def chance_of(log_odds: Tensor) -> Tensor:
    """Rounded as the CSV has it, so that a reader who filters on p_wrong gets the flagged rows."""
    return log_odds.double().sigmoid().round(decimals=10)


def issues_of(job: Job) -> issues.Issues | None:
    """Bayes' rule on the final model and the strategy's T, for the training and validation samples."""
    if (transition := job.strategy.transition()) is None:
        return None
    splits, networks, parts, done = job.splits, job.strategy.predictors(), [], 0
    rows = torch.cat([splits.train_rows, splits.validation_rows])
    labels, transition = splits.labels[rows], Transition(transition.matrix.cpu())
    for feed in filter(len, (job.train, job.validation)):
        for logits in feed.logits(networks):
            own, done = labels[done : done + len(logits)], done + len(logits)
            parts.append(verdicts(transition.posterior_logits(logits.cpu(), own), own))
    log_odds, replacements = map(torch.cat, zip(*parts, strict=True))
    p_wrong, order = chance_of(log_odds), log_odds.argsort(descending=True, stable=True)
    ids, names = np.array(ids_of(splits.data.train), object), np.array(job.context.classes, object)
    suggested = torch.where(p_wrong > 0.5, replacements, labels)
    columns = (ids[rows.numpy()], names[labels.numpy()], names[suggested.numpy()], p_wrong.numpy())
    return issues.listed(*(column[order.numpy()] for column in columns))
