"""Checksums that tie a decision to its sample, so that it cannot land on another when the data has changed."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import attrs
from torch import Tensor

from nlcore.api import Data, Samples, given_labels


def with_checksums(data: Data) -> Data:
    """Makes the source's checksums those that decisions carry. Call it on the labels as the source gave them.

    Where samples go by their row number, each must be found again by its checksum alone. Equal samples then differ by
    their label, by their turn among those with that label, and by how many they are.
    """

    def marked(samples: Samples, labels: Tensor, split: str) -> Samples:
        if samples.checksums is None:
            return samples
        keys: Sequence[object] = samples.checksums
        if goes_by_row(data):
            names = [*data.classes, ""]
            keys = _told_apart(samples.checksums, [names[label] for label in labels.tolist()], split)
        # The letter keeps a spreadsheet from taking it for a number.
        checksums = ["c" + hashlib.blake2b(str(key).encode(), digest_size=7).hexdigest() for key in keys]
        return attrs.evolve(samples, checksums=checksums)

    train = marked(data.train, given_labels(data), "train")
    test = marked(data.test, data.test.labels, "test") if data.test else None
    return attrs.evolve(data, train=train, test=test)


def goes_by_row(data: Data) -> bool:
    return data.ids_are_row_numbers or data.train.ids is None


def _told_apart(contents: Sequence[str], labels: Sequence[str], split: str) -> list[str]:
    copies, alike = Counter(contents), Counter(zip(contents, labels, strict=True))
    turns: Counter[tuple[str, str]] = Counter()
    keys = []
    for pair in zip(contents, labels, strict=True):
        content, label = pair
        if copies[content] == 1:
            keys.append(f"{split} {content}")
        else:
            turns[pair] += 1
            keys.append(f"{split} {content} {turns[pair]}/{alike[pair]} {label}")
    return keys


def checksums_of(data: Data) -> list[str] | None:
    """Of the training and then the test samples, if the source gave them."""
    splits = [samples.checksums for samples in (data.train, data.test) if samples]
    return None if None in splits else [checksum for split in splits for checksum in split or ()]
