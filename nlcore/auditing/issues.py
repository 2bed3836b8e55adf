"""The ranked list of labels that an audit writes, and so does a run whose strategy gives T."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from nlcore.auditing import posterior
from nlcore.data import ids_of
from nlcore.engine.job import Job
from nlcore.folder import ISSUES, SUGGESTIONS, RunFolder
from nlcore.table import Table, csv_text

Issues = Mapping[str, NDArray[Any]]
"""By column, most suspect first."""

_COLUMNS = ("id", "label", "suggested_label", "p_wrong", "flagged")


def chance_of(log_odds: Tensor) -> Tensor:
    """Rounded as the CSV has it, so that a reader who filters on p_wrong gets the flagged rows."""
    return log_odds.double().sigmoid().round(decimals=10)


def listed(ids: ArrayLike, labels: ArrayLike, suggested: ArrayLike, p_wrong: ArrayLike) -> Issues:
    texts, chances = (
        (np.array(column, object) for column in (ids, labels, suggested)),
        np.array(p_wrong, float),
    )
    return dict(zip(_COLUMNS, (*texts, chances, chances > 0.5), strict=True))


def of_run(job: Job) -> Issues | None:
    """Bayes' rule on the final model and the strategy's T, for the training and validation samples."""
    if (transition := job.strategy.transition()) is None:
        return None
    context, splits, networks = job.context, job.splits, job.strategy.predictors()
    verdicts, done = [], 0
    rows = torch.cat([splits.train_rows, splits.validation_rows])
    labels, matrix = splits.labels[rows], transition.matrix.cpu()
    for feed in filter(len, (context._train, context._validation)):
        for logits in context._logits(networks, feed):
            own, done = labels[done : done + len(logits)], done + len(logits)
            verdicts.append(posterior.verdicts(posterior.log_posterior(logits.cpu(), own, matrix), own))
    log_odds, replacements = map(torch.cat, zip(*verdicts, strict=True))
    p_wrong, order = chance_of(log_odds), log_odds.argsort(descending=True, stable=True)
    ids, names = np.array(ids_of(splits.data.train), object), np.array(context.classes, object)
    suggested = torch.where(p_wrong > 0.5, replacements, labels)
    columns = (ids[rows.numpy()], names[labels.numpy()], names[suggested.numpy()], p_wrong.numpy())
    return listed(*(column[order.numpy()] for column in columns))


def write(issues: Issues, folder: RunFolder) -> None:
    *columns, flagged = (issues[name].tolist() for name in _COLUMNS)
    rows = zip(*columns, ("true" if flag else "false" for flag in flagged), strict=True)
    folder.write_text(ISSUES, csv_text([_COLUMNS, *rows]))
    suggestions = islice(zip(issues["id"], issues["suggested_label"], strict=True), sum(flagged))
    folder.write_text(SUGGESTIONS, csv_text([["id", "label"], *suggestions]))


def read(path: Path) -> Issues | None:
    if not path.exists():
        return None
    table = Table.read(path, _COLUMNS)
    table.numbers(["p_wrong"])  # names a damaged cell; its float32 would lose digits
    return listed(*map(table.text, _COLUMNS[:4]))
