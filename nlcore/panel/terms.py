"""What a fitted panel keeps of each member: tensors, which turn features into scores without scikit-learn."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, normalize, pad

_LINKS = 12
_SQUASH = 4  # standard deviations, beyond which a feature grows like its logarithm


class Term(nn.Module):
    """Stored models name a term by its class, and hold its tensors by their names."""

    reads_raw: ClassVar[bool] = False

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.clone(memory_format=torch.contiguous_format))


class Scaling(Term):
    """Each of the `coded` columns has a value that means "missing", which becomes a column of its own."""

    coded: Tensor
    codes: Tensor
    centre: Tensor
    spread: Tensor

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


def likeness(features: Tensor, landmarks: Tensor, reach: Tensor) -> Tensor:
    """The Matérn kernel of order 3/2."""
    distances = torch.cdist(features, landmarks).div_(reach)
    return (-distances).exp_().mul_(distances.add_(1))


class Kernel(Affine):
    landmarks: Tensor
    reach: Tensor

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(likeness(features, self.landmarks, self.reach))


def on_sphere(points: Tensor, height: Tensor) -> Tensor:
    """The added coordinate keeps a point's distance from the centre, which matters among few features."""
    return normalize(pad(points, (0, 1), value=float(height)))


def links(points: Tensor, landmarks: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's nearest landmarks, and their weights."""
    nearest = [(chunk @ landmarks.T).topk(min(_LINKS + 1, len(landmarks))) for chunk in points.split(2048)]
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

    def forward(self, features: Tensor) -> Tensor:
        positions, weights = links(on_sphere(super().forward(features), self.height), self.landmarks)
        return log_shares(embedding_bag(positions, self.tallies, per_sample_weights=weights, mode="sum"))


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

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([self._scores(part) for part in inputs.split(max(1, 2**20 // len(self.roots)))])

    def _scores(self, inputs: Tensor) -> Tensor:
        nodes, before = self.roots.expand(len(inputs), -1), None
        while before is None or not nodes.equal(before):
            right = inputs.gather(1, self.columns[nodes]) > self.thresholds[nodes]
            before, nodes = nodes, self.children_of[nodes, right.long()]
        return self.bias.repeat(len(inputs), 1).index_add_(1, self.classes, self.values[nodes])


TERMS = {term.__name__: term for term in (Scaling, Affine, Kernel, Votes, Forest)}
