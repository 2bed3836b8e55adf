"""Divides the samples for cross-validation. A copy across folds would vouch for its own label."""

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from nlcore.api import FEATURES, IMAGES, Samples
from nlcore.engine import Hardware, open_store, seed_of
from nlcore.store import digests

FOLDS = 5
_MOST_LOOKALIKES = 10
_SMALLEST_PHOTO = 32


def copies(samples: Samples, hardware: Hardware) -> Tensor:
    """A number for each sample, which its copies share: equal inputs, and pictures that were saved again."""
    exact: list[bytes] = []
    alike: list[bytes] = []
    photos = samples.kind.name == IMAGES.name and min(samples.shape[1:]) >= _SMALLEST_PHOTO
    for stored in open_store(samples, hardware, None)(torch.arange(len(samples)).split(256)):
        exact += digests(stored)
        alike += digests(_outline(stored)) if photos else []
    groups = _numbered(exact)
    if photos:
        # Many samples with one outline are plain pictures, not copies.
        rough = _numbered(alike)
        return torch.where(rough.bincount()[rough] <= _MOST_LOOKALIKES, rough + len(samples), groups)
    if samples.kind.name == FEATURES.name:
        # Many equal rows are a common value of a few features, which a model should get to see.
        copied = groups.bincount()[groups] <= _MOST_LOOKALIKES
        return torch.where(copied, groups + len(samples), torch.arange(len(samples)))
    return groups


def _outline(stored: Tensor) -> Tensor:
    """Where a 6 x 7 thumbnail gets brighter to the right: resizing and compression seldom change that."""
    thumbnails = adaptive_avg_pool2d(stored.sum(3, dtype=torch.float32), (6, 7))
    return thumbnails.diff(dim=2) > 0


def _numbered(keys: list[bytes]) -> Tensor:
    numbers: dict[bytes, int] = {}
    return torch.tensor([numbers.setdefault(key, len(numbers)) for key in keys])


def assign(groups: Tensor, labels: Tensor, seed: int) -> Tensor:
    """Each sample's fold. Every label is spread evenly, and a group stays whole."""
    distinct, groups = groups.unique(return_inverse=True)
    label_of = torch.zeros_like(distinct).scatter_reduce(0, groups, labels, "amax")
    shuffled = torch.randperm(len(distinct), generator=torch.Generator().manual_seed(seed_of(seed, "folds")))
    by_label = shuffled[label_of[shuffled].argsort(stable=True)]
    folds: Tensor = (by_label.argsort() % FOLDS)[groups]
    return folds


def distinct_samples(groups: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    """(K,): how many samples have each label, with copies counted once."""
    pairs: Tensor = (groups * num_classes + labels).unique()
    return (pairs % num_classes).bincount(minlength=num_classes)
