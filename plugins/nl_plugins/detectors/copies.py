"""The search for copies and near copies. The same pairs make an audit's findings and its folds."""

import hashlib
import math
import re
from collections.abc import Iterator
from weakref import WeakKeyDictionary

import attrs
import numpy as np
import torch
from scipy.sparse import coo_matrix  # coo_array keeps 64-bit indices, which SciPy 1.11 cannot search
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from nl_plugins.inputs.text import columns_of
from nlcore import Inspection

NEARNESS = 0.3
_THUMBNAIL, _SMALLEST_PICTURE, _ALIKE_THUMBNAILS = 8, 16, 0.2
_CHANCE_PAIRS = 0.1  # that may be expected in a whole data set
_FEWEST_NEIGHBOURS = 8
_SMALLEST_CLUSTER = 5  # so many samples are not near each other by chance, in however few dimensions
_LOOSE = 0.7  # of the last neighbour's distance
_NEARLY_COMPLETE = 0.5  # of a clique's possible links
_HARDLY_EVER = 0.02  # how often linked labels differ
_SELDOM, _BETTER = 1 / 3, 0.9  # that, beside other neighbours' labels; and theirs, beside chance
_MOST_LINKS = 10_000
_MOST_OF_A_CLASS = 0.2  # a fold's share
_MOST_COPIES = 17  # a sample and the neighbours that are searched
_SHORTEST_BESIDE_COLUMNS = 30  # letters; a shorter text, such as "no comment", is shared by rows that differ


@attrs.frozen(eq=False)
class Pairs:
    rows: Tensor
    """(2, n)"""
    gaps: Tensor
    """(n,): how far apart each pair is, from 0 to 1."""


@attrs.frozen(eq=False)
class _Survey:
    """What one pass over the inputs gives."""

    originals: Tensor
    """(N,): the first row with each one's input. Texts are equal whatever their case and punctuation."""
    thumbnail_neighbours: tuple[Tensor, Tensor] | None


_surveys: WeakKeyDictionary[Inspection, _Survey] = WeakKeyDictionary()


def _survey(inspection: Inspection) -> _Survey:
    if inspection not in _surveys:
        firsts, originals, thumbnails = dict[bytes, int](), list[int](), []
        for part in inspection.stored():
            for content in _contents(inspection, part):
                originals.append(firsts.setdefault(hashlib.sha1(content).digest(), len(originals)))
            if inspection.kind.name == "images" and min(part.shape[1:3]) >= _SMALLEST_PICTURE:
                thumbnails.append(_thumbnails(part))
        searched = thumbnails and len(originals) > _FEWEST_NEIGHBOURS
        neighbours = inspection.neighbours(torch.cat(thumbnails)) if searched else None
        _surveys[inspection] = _Survey(torch.tensor(originals), neighbours)
    return _surveys[inspection]


def _contents(inspection: Inspection, stored: Tensor) -> Iterator[bytes]:
    if inspection.kind.name != "text":
        yield from (row.tobytes() for row in stored.numpy())
        return
    shortest = 1 if columns_of(stored) is None else _SHORTEST_BESIDE_COLUMNS
    for row in stored:
        words = " ".join(
            re.sub(r"""[.,;:!?'"()\u3002]""", " ", str(inspection.kind.shown(row))).casefold().split()
        )
        yield words.encode() if len(words) >= shortest else row.numpy().tobytes()


def _thumbnails(stored: Tensor) -> Tensor:
    """Resizing, compression, brightness and contrast hardly move them, and mirroring not at all."""
    small = interpolate(
        stored.permute(0, 3, 1, 2).float(), (_THUMBNAIL,) * 2, mode="bilinear", antialias=True
    )
    small = small - small.mean((1, 2, 3), keepdim=True)
    left, right = small[..., : _THUMBNAIL // 2], small.flip(3)[..., : _THUMBNAIL // 2]
    return normalize(torch.cat([left + right, (left - right).abs()], 1).flatten(1))


def _dimensions(distances: Tensor) -> Tensor:
    """(N, 1): how many ways a sample can vary, by how its further neighbours' distances grow (Levina and Bickel)."""
    inner = distances.shape[1] // 4
    gaps = (distances[:, -1:] / distances[:, inner:-1]).log().nan_to_num(torch.inf, torch.inf)
    own = gaps.shape[1] / (gaps.sum(1) + inner * gaps[:, 0]).clamp_min(1e-6)
    return own.minimum(own.median()).unsqueeze(1)


def _clusters(inspection: Inspection, nearness: float) -> Tensor:
    """(N,): the first row of each sample's cluster, or its own.

    A cluster's samples are each other's nearest, and all within that share of the distance to any other sample.
    """
    rows, distances = inspection.neighbours()
    own, places = torch.arange(len(rows)), torch.arange(1, rows.shape[1])
    mates = ((distances[:, :-1] < nearness * distances[:, 1:]) * places).amax(1)
    firsts = (
        rows.masked_fill(torch.arange(rows.shape[1]) >= mates.unsqueeze(1), len(rows)).amin(1).minimum(own)
    )
    clusters = torch.where(firsts.bincount()[firsts] == mates + 1, firsts, own)
    return torch.where(_holds_a_class(clusters, inspection), own, clusters)


def _holds_a_class(clusters: Tensor, inspection: Inspection) -> Tensor:
    """(N,): whether a sample's cluster is so much of some label's samples that it may be the class itself."""
    labels = inspection.labels.masked_fill(inspection.tested, -1) + 1
    pairs = clusters * (labels.max() + 1) + labels
    _, places, counts = pairs.unique(return_inverse=True, return_counts=True)
    too_large = (labels > 0) & (counts[places] > (_MOST_OF_A_CLASS * labels.bincount()[labels]).clamp_min(1))
    return torch.isin(clusters, clusters[too_large])


def _vouch_for_each_other(
    inspection: Inspection, is_link: Tensor, most_differing: float, judged: Tensor | bool = True
) -> bool:
    """Whether these links among neighbours, (N, k), join samples that were labelled as one.

    Samples that are only of one kind were labelled apart, and are each other's best evidence. So the nearest links must
    seldom differ in label, be near in more than a category, and leave something to learn from the other neighbours.
    Only the nearest links of the `judged` samples count.
    """
    features, rows, labels = inspection.features, inspection.neighbours()[0], inspection.labels
    assert features is not None
    known = ~inspection.tested & (labels >= 0)
    both_known, differ = known[rows] & known.unsqueeze(1), (labels[rows] != labels.unsqueeze(1)).float()
    linked_rows = ((is_link & both_known)[:, 0] & judged).nonzero().squeeze(1)
    others, by_chance = (
        differ[both_known & ~is_link].mean(),
        1 - (labels[known].bincount() / known.sum()).square().sum(),
    )
    if not (
        differ[linked_rows, 0].mean() <= min(most_differing, _SELDOM * float(others))
        and others < _BETTER * by_chance
    ):
        return False
    if inspection.kind.name != "features":
        return True
    least, greatest = features.aminmax(dim=0)
    measured = features[:, ((features != least) & (features != greatest)).any(0)]
    starts, places = is_link.nonzero()[:: 1 + int(is_link.sum()) // _MOST_LINKS].T
    gaps = (measured[starts] - measured[rows[starts, places]]).square().sum(1)
    return bool(gaps.mean() < _LOOSE**2 * measured.var(0).sum()) if measured.shape[1] else False


def _near(rows: Tensor, distances: Tensor, plausible: Tensor, nearness: float) -> Pairs:
    gaps = (distances / distances[:, -1:]).nan_to_num(0) / nearness
    chosen = plausible & (gaps < 1)
    return Pairs(torch.stack([chosen.nonzero()[:, 0], rows[chosen]]), gaps[chosen])


def equal_pairs(inspection: Inspection) -> Pairs:
    """Each sample with the first that has its input, which may be itself."""
    originals = _survey(inspection).originals
    return Pairs(torch.stack([torch.arange(len(originals)), originals]), torch.zeros(len(originals)))


def near_pairs(inspection: Inspection, nearness: float) -> Iterator[Pairs]:
    if found := _survey(inspection).thumbnail_neighbours:
        yield _near(*found, found[1] < _ALIKE_THUMBNAILS, nearness)
    if inspection.features is None or len(inspection.labels) <= _FEWEST_NEIGHBOURS:
        return
    rows, distances = inspection.neighbours()
    by_chance = distances.numel() * (distances / distances[:, -1:]) ** (_dimensions(distances) / 2)
    # Many copies of one sample make its surroundings look low-dimensional, so those are found as a cluster.
    clusters = _clusters(inspection, nearness)
    is_large = clusters.bincount()[clusters] >= _SMALLEST_CLUSTER
    clustered = (clusters[rows] == clusters.unsqueeze(1)) & is_large.unsqueeze(1)
    clustered &= _vouch_for_each_other(inspection, clustered, _HARDLY_EVER)
    unlikely = by_chance < _CHANCE_PAIRS * math.sqrt(len(rows))
    yield _near(rows, distances, (unlikely | clustered) & (distances > 0), nearness)


def linked(pairs: Tensor, count: int) -> Tensor:
    """(N,): the first row that a chain of these pairs leads to from each."""
    links = coo_matrix((np.ones(pairs.shape[1]), pairs.numpy()), (count, count))
    components = connected_components(links, directed=False)[1]
    return torch.from_numpy(np.unique(components, return_index=True)[1][components])


def _natural_groups(inspection: Inspection) -> Tensor:
    """(N,): the first row of each sample's group if the samples come in groups, as patients' rows do, and else its own.

    Samples are linked if they are clearly nearer than their other neighbours. They come in groups if most then lie in
    cliques, which chance does not make, and those vouch for each other.
    """
    trained, own = ~inspection.tested, torch.arange(len(inspection.labels))
    if inspection.features is None or len(own) <= _FEWEST_NEIGHBOURS:
        return own
    rows, distances = inspection.neighbours()
    both_trained = trained[rows] & trained.unsqueeze(1)
    is_link = both_trained & (distances < _LOOSE * distances[:, -1:])
    links = torch.stack([is_link.nonzero()[:, 0], rows[is_link]])
    groups = linked(links, len(own))
    sizes, link_counts = groups.bincount()[groups], groups[links[0]].bincount(minlength=len(own))[groups]
    in_cliques = (sizes > 1) & (link_counts >= _NEARLY_COMPLETE * sizes * (sizes - 1))
    if in_cliques[trained].float().mean() <= 0.5:
        return own
    # Small cliques are mixed with chance neighbours, and little is lost if one is taken for a group.
    usual_size = sizes[in_cliques].median()
    most_differing = _HARDLY_EVER if usual_size >= _SMALLEST_CLUSTER else 1
    # A larger clique may be two groups that look alike, and a far smaller one a chance meeting.
    is_usual = (sizes <= usual_size) & (2 * sizes >= usual_size)
    if not _vouch_for_each_other(inspection, is_link, most_differing, is_usual):
        return own
    return torch.where(_holds_a_class(groups, inspection), own, groups)


def copies_and_groups(inspection: Inspection) -> tuple[Tensor, Tensor]:
    """A number that each sample shares with its copies, and one that it shares with the rest of its group.

    A long chain of near copies, such as a film's frames, is a group of different samples.
    """
    equal, own = equal_pairs(inspection).rows, torch.arange(len(inspection.labels))
    chains = linked(
        torch.cat([equal, *(each.rows for each in near_pairs(inspection, NEARNESS))], 1), len(own)
    )
    distinct = chains.bincount(equal[0] == equal[1])[chains]
    chains = torch.where(
        (distinct >= _SMALLEST_CLUSTER) & _holds_a_class(chains, inspection), equal[1], chains
    )
    copies = torch.where(distinct <= _MOST_COPIES, chains, equal[1])
    long_chains = torch.stack([own, chains])[:, chains != copies]
    return copies, linked(
        torch.cat([long_chains, torch.stack([own, _natural_groups(inspection)])], 1), len(own)
    )
