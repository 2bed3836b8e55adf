"""The one value that joins an estimator and a utilizer."""

import attrs
import torch
from torch import Tensor

_FLOOR = 1e-12


@attrs.frozen(eq=False)
class Transition:
    """T[i, j] = P(noisy = j | clean = i): rows are clean classes and sum to 1, and q = p @ T.

    `matrix` is (K, K), or (B, K, K) with one matrix per sample of a batch.
    """

    matrix: Tensor

    def __attrs_post_init__(self) -> None:
        if self.matrix.ndim not in (2, 3) or self.matrix.shape[-1] != self.matrix.shape[-2]:
            raise ValueError(f"A Transition is (K, K) or (B, K, K), not {tuple(self.matrix.shape)}.")

    @staticmethod
    def counted(clean: Tensor, noisy: Tensor, num_classes: int) -> "Transition":
        """The share of each clean class under each noisy label. An absent class keeps its label."""
        pairs = torch.bincount(clean * num_classes + noisy, minlength=num_classes**2)
        counts = pairs.view(num_classes, num_classes).float()
        counts.diagonal().add_(counts.sum(1) == 0)
        return Transition(counts / counts.sum(1, keepdim=True))

    @property
    def per_sample(self) -> bool:
        return self.matrix.ndim == 3

    def detach(self) -> "Transition":
        return Transition(self.matrix.detach())

    def row(self, clean: Tensor) -> Tensor:
        """(B, K): for each sample, how its clean class spreads over the noisy labels."""
        return _rows(self.matrix, clean)

    def column(self, labels: Tensor) -> Tensor:
        """(B, K): for each sample, how likely each clean class is to give its noisy label."""
        return _rows(self.matrix.mT, labels)

    def log_likelihood(self, logits: Tensor, labels: Tensor) -> Tensor:
        """(B,): ln (p @ T)[y], where p = softmax(logits). Finite for any logits and for zeros in T."""
        return (logits.log_softmax(1) + self.column(labels).clamp_min(_FLOOR).log()).logsumexp(1)

    def fit(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The loss that trains a learnable T, and only T: the Forward loss with p held fixed."""
        return -self.log_likelihood(logits.detach(), labels).mean()


def fault_of(matrix: Tensor) -> str | None:
    """Why this is no T, and what to change."""
    matrix = matrix.detach()
    if not (matrix.isfinite().all() and (matrix >= 0).all()):
        return "T has entries that are negative or not finite. Clamp it, and then normalise its rows."
    if (gap := float((matrix.sum(-1) - 1).abs().max())) < 1e-3:
        return None
    transposed = bool(((matrix.sum(-2) - 1).abs() < 1e-3).all())
    remedy = "Its columns do: transpose it" if transposed else "Divide each row by its sum"
    return (
        f"The rows of T do not sum to 1 (off by {gap:.2g}). {remedy}, so that T[i, j] = P(noisy j | clean i)."
    )


class CachedColumns(Transition):
    """Stands in for a frozen T(x) where only each sample's own column is read: (B, K), not (B, K, K)."""

    __slots__ = ("_columns",)
    _columns: Tensor

    def __init__(self, columns: Tensor) -> None:
        object.__setattr__(self, "_columns", columns)

    @property
    def matrix(self) -> Tensor:
        raise TypeError('This utilizer reads all of T but declares reads = "column"; declare "matrix".')

    @property
    def per_sample(self) -> bool:
        return True

    def detach(self) -> Transition:
        return self

    def column(self, labels: Tensor) -> Tensor:
        return self._columns


def _rows(matrix: Tensor, index: Tensor) -> Tensor:
    # index_select and gather have a deterministic gradient on CPU; plain indexing has not.
    if matrix.ndim == 2:
        return matrix.index_select(0, index)
    return matrix.gather(1, index.view(-1, 1, 1).expand(-1, 1, matrix.shape[2])).squeeze(1)
