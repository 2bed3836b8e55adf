"""Nearest neighbours, in a time that grows little faster than the samples do."""

import torch
from torch import Tensor

from nlcore.api import row_chunks

_MOST_EXACT = 4096
_WIDTH = 48  # main directions, along which candidates are looked for
_CELL_SIZE, _PROBES = 128, 6
_SAMPLES_A_CENTRE, _KMEANS_STEPS = 32, 3


def _search(queries: Tensor, points: Tensor, count: int) -> Tensor:
    """(Q, count): the nearest points. Many are split into cells by k-means, of which a query probes the nearest."""
    if len(points) <= _MOST_EXACT:
        found = torch.empty(len(queries), count, dtype=torch.long)
        for chunk in row_chunks(len(queries), len(points)):
            found[chunk] = _closeness(queries[chunk], points).topk(count).indices
        return found
    centres = _centres(points, len(points) // _CELL_SIZE)
    probed = _search(queries, centres, _PROBES)
    cell_of = probed[:, :1] if queries is points else _search(points, centres, 1)
    best, found = (
        torch.full((len(queries), count), -torch.inf),
        torch.zeros(len(queries), count, dtype=torch.long),
    )
    for members, asking in zip(_by_cell(cell_of, len(centres)), _by_cell(probed, len(centres)), strict=True):
        own = points[members]
        for chunk in row_chunks(len(asking), len(members)) if len(members) else ():
            rows = asking[chunk]
            best[rows], places = torch.cat([best[rows], _closeness(queries[rows], own)], 1).topk(count)
            earlier = found[rows].gather(1, places.clamp_max(count - 1))
            found[rows] = torch.where(places < count, earlier, members[(places - count).clamp_min(0)])
    return torch.where(best > -torch.inf, found, found[:, :1])


def _closeness(queries: Tensor, points: Tensor) -> Tensor:
    """Ranks a query's points as their distances do, with the nearest highest."""
    return torch.addmm(points.square().sum(1) / -2, queries, points.T)


def _centres(points: Tensor, count: int) -> Tensor:
    some = points[torch.randperm(len(points))[: _SAMPLES_A_CENTRE * count]]
    centres = some[:count]
    for _ in range(_KMEANS_STEPS):
        cell_of = _search(some, centres, 1)
        centres = centres.scatter_reduce(0, cell_of.expand_as(some), some, "mean", include_self=False)
    return centres


def _by_cell(cells: Tensor, count: int) -> list[Tensor]:
    """For each cell, the rows of `cells` that name it."""
    rows = cells.flatten().argsort(stable=True) // cells.shape[1]
    return [*rows.split(cells.flatten().bincount(minlength=count).tolist())]


def _approximate(points: Tensor, count: int) -> Tensor:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        if points.shape[1] > _WIDTH:
            some = points[:: 1 + len(points) // _MOST_EXACT]
            points = points @ torch.svd_lowrank(some, _WIDTH, niter=1)[2]
        # Equal points would crowd one cell, so the first stands for them. Only they share this mix of their bits.
        mix = torch.randint(2**62, (points.shape[1],))
        keys = torch.cat([(part.view(torch.int32) * mix).sum(1) for part in points.split(8192)])
        places = keys.unique(return_inverse=True)[1]
        firsts = torch.full((int(places.max()) + 1,), len(points))
        firsts.scatter_reduce_(0, places, torch.arange(len(points)), "amin")
        points = points[firsts]
        found = _search(points, points, min(count, len(points)))
    return firsts[found[:, torch.arange(count).clamp_max(found.shape[1] - 1)]][places]


def _exact(points: Tensor, count: int) -> Tensor:
    return torch.cat(
        [torch.cdist(part, points).topk(count, largest=False).indices for part in points.split(1024)]
    )


def nearest(points: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """(N, k) each: the rows of the nearest others, nearest first, and their distances."""
    count, points = min(most, len(points) - 1), (points - points.mean(0)).float().contiguous()
    search = _exact if len(points) <= _MOST_EXACT else _approximate
    candidates, own = search(points, min(len(points), 3 * count // 2 + 1)), torch.arange(len(points))
    # Small results between large temporaries would keep the allocator from reusing those, so they share tensors.
    rows, distances = torch.empty(len(points), count, dtype=torch.long), torch.empty(len(points), count)
    for part in row_chunks(len(points), candidates.shape[1] * points.shape[1]):
        gaps = points[candidates[part]].sub_(points[part, None]).norm(dim=2)
        best = gaps.masked_fill_(candidates[part] == own[part, None], torch.inf).sort(stable=True)
        rows[part], distances[part] = (
            candidates[part].gather(1, best.indices[:, :count]),
            best.values[:, :count],
        )
    return rows, distances
