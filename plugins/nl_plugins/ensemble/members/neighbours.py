import attrs
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from nl_plugins.ensemble.members.linear import Affine, LinearBasis
from nl_plugins.ensemble.model import in_chunks
from nl_plugins.maths.ranks import ranks_within
from nlcore import FittedModel, Folds, Member

MOST_LANDMARKS, MOST_DIRECTIONS = 4096, 128  # they bound the search's time, and the stored model's size
_LINKS = 12  # enough votes that one wrong label does not decide


def partly_whitened(variances: Tensor) -> Tensor:
    """Divisors for principal components, which tone down the strongest without blowing up the weakest."""
    return (variances + variances.mean() + 1e-12) ** 0.25


def sphere_height(points: Tensor) -> Tensor:
    return points.square().sum(1).mean().sqrt() / 2


def on_sphere(points: Tensor, height: Tensor) -> Tensor:
    """The added coordinate keeps a point's distance from the centre, which matters among few features."""
    return normalize(torch.cat([points, height.expand(points.shape[0], 1)], 1))


def landmarks_of(points: Tensor) -> Tensor:
    """With at most `_LINKS` copies of a point. More would tie for its links, and runtimes break ties differently."""
    groups = points.round(decimals=4).unique(dim=0, return_inverse=True)[1]
    return points[ranks_within(groups) < _LINKS]


def links(points: Tensor, landmarks: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's nearest landmarks by cosine similarity, and weights that fall linearly to 0 at the last."""
    nearest = [
        (chunk @ landmarks.T).topk(min(_LINKS + 1, len(landmarks))) for chunk in in_chunks(points, 2048)
    ]
    similarity, positions = (
        torch.cat([each.values for each in nearest]),
        torch.cat([each.indices for each in nearest]),
    )
    # The last link weighs nothing, so a tie for that place does not matter. The first may be the sample.
    return positions, normalize(similarity.minimum(similarity[:, 1:2]) - similarity[:, -1:] + 1e-7, p=1)


def log_shares(votes: Tensor) -> Tensor:
    return (votes / (votes.sum(1, keepdim=True) + 0.01) + 0.1 / votes.shape[1]).log()


class Votes(Affine):
    height: Tensor
    landmarks: Tensor
    tallies: Tensor

    @property
    def training_values(self) -> str:
        return (
            f"the features of {len(self.landmarks):,} training samples, projected to {self.weights.shape[1]:,} "
            "dimensions, with tallies of their own and their nearest neighbours' labels"
        )

    def forward(self, features: Tensor) -> Tensor:
        positions, weights = links(on_sphere(super().forward(features), self.height), self.landmarks)
        return log_shares((weights.unsqueeze(1) @ self.tallies[positions]).squeeze(1))


def leave_one_out_votes(
    positions: Tensor, weights: Tensor, targets: Tensor, count: int, groups: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each sample spreads its target over its nearest landmarks, and reads their tallies back, less its group's part.

    Gives the log shares of those votes, and the tallies of the `count` landmarks.
    """
    votes, tallies = _spread_and_read(positions, weights, targets, count)
    if groups is None:
        own = weights.square().sum(1, keepdim=True) * targets
    else:  # as if each group had landmarks of its own
        pairs, own_positions = (groups.unsqueeze(1) * count + positions).unique(return_inverse=True)
        own = _spread_and_read(own_positions, weights, targets, len(pairs))[0]
    return log_shares((votes - own).clamp_min(0)), tallies


def _spread_and_read(
    positions: Tensor, weights: Tensor, targets: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    tallies = targets.new_zeros(count, targets.shape[1])
    for landmarks, shares in zip(positions.T, weights.T, strict=True):
        tallies.index_add_(0, landmarks, shares.unsqueeze(1) * targets)
    return embedding_bag(positions, tallies, per_sample_weights=weights, mode="sum"), tallies


class _Graph:
    """Each sample's links to the landmarks."""

    def __init__(self, folds: Folds) -> None:
        basis, main = folds.shared(LinearBasis), slice(-MOST_DIRECTIONS, None)
        variances = basis.ridge.spectrum[main] / len(folds.features)
        self.projection = basis.model(basis.ridge.basis[:, main] / partly_whitened(variances))
        points = self.projection(folds.features)
        self.height = sphere_height(points)
        points = on_sphere(points, self.height)
        self.landmarks = landmarks_of(points[folds.independent_rows[:MOST_LANDMARKS]])
        self.links = links(points, self.landmarks)


@attrs.define
class Neighbours(Member):
    """Nearest-neighbour votes by way of up to 4,096 landmarks, in the top principal components, partly whitened."""

    in_rounds = True

    def fit_chains(self, folds: Folds, targets: Tensor) -> tuple[Tensor, FittedModel]:
        graph, scores = folds.shared(_Graph), torch.empty_like(targets)
        for chain, own in enumerate(targets):
            scores[chain], tallies = leave_one_out_votes(
                *graph.links, own, len(graph.landmarks), folds.groups
            )
        projection = graph.projection.state_dict()
        return scores, Votes(**projection, height=graph.height, landmarks=graph.landmarks, tallies=tallies)
