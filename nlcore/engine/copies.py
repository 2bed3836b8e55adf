"""Finds the samples that are copies. A copy across folds would vouch for its own label."""

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from nlcore.api import IMAGES, Samples, numbered
from nlcore.engine.hardware import Hardware
from nlcore.engine.stores import open_store
from nlcore.store import digests

_MOST_LOOKALIKES = 10
_SMALLEST_PHOTO = 32


def copies(samples: Samples, hardware: Hardware) -> Tensor:
    """A number for each sample, which its copies share: equal inputs, and pictures that were saved again."""
    exact: list[bytes] = []
    alike: list[bytes] = []
    photos = samples.kind.name == IMAGES and min(samples.shape[1:]) >= _SMALLEST_PHOTO
    for stored in open_store(samples, hardware)(torch.arange(len(samples)).split(256)):
        exact += digests(stored)
        alike += digests(_outline(stored)) if photos else []
    groups = numbered(exact)
    if photos:
        # Many samples with one outline are plain pictures, not copies.
        rough = numbered(alike)
        return torch.where(rough.bincount()[rough] <= _MOST_LOOKALIKES, rough + len(samples), groups)
    return groups


def _outline(stored: Tensor) -> Tensor:
    """Where a 6 x 7 thumbnail gets brighter to the right: resizing and compression seldom change that."""
    thumbnails = adaptive_avg_pool2d(stored.sum(3, dtype=torch.float32).cpu(), (6, 7))
    return thumbnails.diff(dim=2) > 0
