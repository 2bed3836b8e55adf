"""The random check: an order of all samples, whose first ones a person reviews, and what those reviews show.

Noisy labels alone cannot say how many of them are wrong. A checked random sample can.
"""

import hashlib
from collections.abc import Collection, Sequence
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor

from nlcore.api import NO_LABEL, Data, before_review, ids_of, ids_of_test, labelled_rows
from nlcore.engine import Predictions
from nlcore.runs.intervals import share_interval
from nlcore.store.issues import Columns

_FEWEST_CHECKED = 20  # a shorter run of reviewed rows may be chance, among reviews of the suspects

Interval = list[float] | None


def checked_order(ids: Sequence[str], seed: int) -> list[int]:
    """By the ids alone, so that it holds when samples are moved or left out."""
    keys = [
        hashlib.blake2b(f"{seed} {name}".encode(errors="replace"), digest_size=8).digest() for name in ids
    ]
    return sorted(range(len(ids)), key=keys.__getitem__)


def random_check_columns(data: Data, seed: int) -> Columns:
    ids = [*ids_of(data.train), *ids_of_test(data)]
    order = np.array(checked_order(ids, seed))
    splits = np.where(order < len(data.train), "train", "test").astype(object)
    return {"id": np.array(ids, object)[order], "split": splits}


def _checked(ids: Sequence[str], reviewed: Collection[int], seed: int) -> Tensor | None:
    """The first positions of the random order, for as long as they have a review."""
    if len(reviewed) < min(_FEWEST_CHECKED, len(ids)):
        return None
    first = [*takewhile(reviewed.__contains__, checked_order(ids, seed))]
    return torch.tensor(first) if len(first) >= min(_FEWEST_CHECKED, len(ids)) else None


def noise_rate_interval(data: Data, predictions: Predictions | None, seed: int) -> Interval:
    """For the training and validation labels as they were given. `predictions` are of all that have a label."""
    if not data.reviews:
        return None
    rows, ids = labelled_rows(data), ids_of(data.train)
    reviewed_rows, former = torch.tensor([*data.reviews.items()]).T
    given = data.train.labels.index_put((reviewed_rows,), former)[rows]
    had_one = given != NO_LABEL
    population = rows[had_one].tolist()
    reviewed = {place for place, row in enumerate(population) if row in data.reviews}
    checked = _checked([ids[row] for row in population], reviewed, seed)
    if checked is None:
        return None
    wrong = (data.train.labels[rows] != given)[had_one][checked]
    covariates = torch.zeros(len(population), 0)
    # A model that has learned from a review must not help to score it.
    learned = before_review(data, data.train.labels)[0][rows]
    if predictions and not data.answers and learned[had_one].equal(given[had_one]):
        covariates = predictions.out_of_fold.p_wrong_before_reviews(learned)[had_one].unsqueeze(1)
    return [*share_interval(wrong, checked, covariates)]


def accuracy_interval(data: Data, logits: Tensor | None, seed: int) -> Interval:
    """For a model's true accuracy on the test split, from its logits there."""
    if not data.test or logits is None:
        return None
    checked = _checked(ids_of_test(data), data.former_test_labels, seed)
    if checked is None:
        return None
    rows, former = torch.tensor([*data.former_test_labels.items()]).T
    given, (confidence, guesses) = data.test.labels.index_put((rows,), former), logits.softmax(1).max(1)
    covariates = torch.stack([(guesses == given).float(), confidence], 1)
    return [*share_interval((guesses == data.test.labels)[checked], checked, covariates)]
