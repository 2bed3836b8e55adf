"""Nearest neighbours, in a time that grows little faster than the samples do."""

import numpy as np
import torch
from torch import Tensor
from usearch.index import Index

_MOST_EXACT = 4096
_WIDTH = 48  # main directions, along which the index looks for candidates


def _exact(points: Tensor, count: int) -> Tensor:
    return torch.cat(
        [torch.cdist(part, points).topk(count, largest=False).indices for part in points.split(1024)]
    )


def _approximate(points: Tensor, count: int) -> Tensor:
    if points.shape[1] > _WIDTH:
        some = points[:: 1 + len(points) // _MOST_EXACT]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            points = points @ torch.svd_lowrank(some, _WIDTH, niter=1)[2]
    # Equal points would trap the search among themselves.
    _, firsts, places = np.unique(points.numpy(), return_index=True, return_inverse=True, axis=0)
    order = np.random.default_rng(0).permutation(len(firsts))
    distinct = points.numpy()[firsts[order]]
    index = Index(
        ndim=points.shape[1],
        metric="l2sq",
        dtype="f32",
        connectivity=12,
        expansion_add=40,
        expansion_search=count,
    )
    index.add(np.arange(len(distinct)), distinct, threads=1)  # with more, each graph would differ
    found = index.search(distinct, min(count, len(distinct)), threads=torch.get_num_threads())
    keys = found.keys.reshape(len(distinct), -1).astype(np.int64).clip(0, len(distinct) - 1)
    nearest = firsts[order][keys][order.argsort()][places.reshape(-1)]
    return torch.from_numpy(np.pad(nearest, [(0, 0), (0, count - nearest.shape[1])], "edge"))


def nearest(points: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """(N, k) each: the rows of the nearest others, nearest first, and their distances."""
    count, points = min(most, len(points) - 1), (points - points.mean(0)).float()
    search = _exact if len(points) <= _MOST_EXACT else _approximate
    candidates, rows = search(points, min(len(points), 3 * count // 2 + 1)), torch.arange(len(points))
    # Small results between large temporaries would keep the allocator from reusing those, so they share one tensor.
    distances = torch.empty(candidates.shape)
    for part in rows.split(max(1, 2**20 // candidates.shape[1] // points.shape[1])):
        distances[part] = points[candidates[part]].sub_(points[part, None]).norm(dim=2)
    best = distances.masked_fill_(candidates == rows.unsqueeze(1), torch.inf).sort(stable=True)
    return candidates.gather(1, best.indices[:, :count]), best.values[:, :count]
