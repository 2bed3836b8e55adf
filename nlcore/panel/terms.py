"""The members' fitted models, as plain tensors: they turn features into scores without scikit-learn."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from nlcore.panel.sampling import ranks_within

_LINKS = 12
_SQUASH = 4  # standard deviations, beyond which a feature grows like its logarithm


def in_parts(rows: Tensor, size: int) -> Sequence[Tensor]:
    """To bound the memory. An exported model takes any number of rows, so it cannot split them."""
    return [rows] if torch.compiler.is_exporting() else rows.split(size)


class Term(nn.Module):
    """A fitted member, or the scaling before the members. Stored models name a term by its class."""

    reads_raw: ClassVar[bool] = False

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.clone(memory_format=torch.contiguous_format))

    @property
    def training_values(self) -> str | None:
        """What it keeps of single training samples, in words. `nl export` says so."""
        return None


class Scaling(Term):
    """Each of the `coded` columns has a value that means "missing", which becomes a column of its own."""

    coded: Tensor
    codes: Tensor
    centre: Tensor
    spread: Tensor

    @property
    def training_values(self) -> str | None:
        count = len(self.codes)
        return (
            f"{count:,} extreme value(s) of features, taken as codes for a missing value" if count else None
        )

    def forward(self, inputs: Tensor) -> Tensor:
        scaled = (inputs - self.centre).div_(_SQUASH * self.spread).asinh_().mul_(_SQUASH)
        if not len(self.coded):
            return scaled
        missing = inputs[:, self.coded] == self.codes
        scaled[:, self.coded] *= ~missing
        return torch.cat([scaled, missing.to(scaled.dtype)], 1)


class Affine(Term):
    weights: Tensor
    bias: Tensor

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.weights + self.bias


def matern_kernel(features: Tensor, landmarks: Tensor, bandwidth: Tensor) -> Tensor:
    """The Matérn kernel of order 3/2."""
    if torch.compiler.is_exporting():  # ONNX has no distances of its own
        squares = (
            features.square().sum(1, keepdim=True) + landmarks.square().sum(1) - 2 * features @ landmarks.T
        )
        distances = squares.clamp_min(0).sqrt() / bandwidth
    else:
        distances = torch.cdist(features, landmarks).div_(bandwidth)
    return (-distances).exp_().mul_(distances.add_(1))


class Kernel(Affine):
    landmarks: Tensor
    reach: Tensor
    """The bandwidth, by the name that stored models have for it."""

    @property
    def training_values(self) -> str:
        return (
            f"the features of {len(self.landmarks):,} training samples, as a kernel's landmarks. Their scaling can be "
            "undone, and their weights show their labels"
        )

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(matern_kernel(features, self.landmarks, self.reach))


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
        (chunk @ landmarks.T).topk(min(_LINKS + 1, len(landmarks))) for chunk in in_parts(points, 2048)
    ]
    alike, positions = (
        torch.cat([each.values for each in nearest]),
        torch.cat([each.indices for each in nearest]),
    )
    # The last link weighs nothing, so a tie for that place does not matter. The first may be the sample.
    return positions, normalize(alike.minimum(alike[:, 1:2]) - alike[:, -1:] + 1e-7, p=1)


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


class Forest(Term):
    """The nodes of all trees in one list. A leaf is its own child, and each tree adds to one class's score."""

    reads_raw = True
    roots: Tensor
    classes: Tensor
    columns: Tensor
    thresholds: Tensor
    children_of: Tensor
    values: Tensor
    bias: Tensor

    @property
    def training_values(self) -> str:
        splits = int((self.children_of[:, 0] != self.children_of[:, 1]).sum())
        return f"{splits:,} thresholds of boosted trees, each at or between a feature's training values"

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([self._scores(part) for part in in_parts(inputs, max(1, 2**20 // len(self.roots)))])

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__(**tensors)
        self._depth, nodes = 0, self.roots
        while len(nodes := self.children_of[nodes[self.children_of[nodes, 0] != nodes]].flatten()):
            self._depth += 1

    def _scores(self, inputs: Tensor) -> Tensor:
        nodes = self.roots.expand(inputs.shape[0], -1)
        for _ in range(self._depth):
            right = inputs.gather(1, self.columns[nodes]) > self.thresholds[nodes]
            nodes = self.children_of.flatten()[2 * nodes + right]
        return self.bias + self.values[nodes] @ one_hot(self.classes, len(self.bias)).to(self.values.dtype)


TERMS = {term.__name__: term for term in (Scaling, Affine, Kernel, Votes, Forest)}
