"""The one value that joins an estimator and a utilizer."""

import attrs
from torch import Tensor

from nlcore.api.batch import Batch

_FLOOR, _LEAST_REVIEWED = 1e-12, 1e-6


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
    def counted(
        clean: Tensor,
        noisy: Tensor,
        num_classes: int,
        *,
        smoothing: float = 0,
        agreeing: float = 0,
        prior: Tensor | float = 0,
        weights: Tensor | None = None,
    ) -> "Transition":
        """The share of each clean class under each noisy label. An absent class keeps its label.

        `clean` is (N,) classes, or (N, K) chances of them. Each row starts with `smoothing` counts spread
        over it, which keep a mistake that was never seen possible, and `agreeing` counts on its diagonal.
        `prior` holds any other (K, K) pseudo-counts. `weights` say how much each of (N,) classes counts.
        """
        if clean.is_floating_point():
            counts = clean.new_zeros(num_classes, num_classes).index_add_(0, noisy, clean).T.contiguous()
        else:
            pairs = clean * num_classes + noisy
            counts = pairs.bincount(weights, num_classes**2).view(num_classes, num_classes).float()
        counts = counts + prior
        on_diagonal = (counts.sum(1) < 0.5).float().clamp_min(agreeing)
        counts.add_(smoothing / num_classes).diagonal().add_(on_diagonal)
        return Transition(counts / counts.sum(1, keepdim=True))

    @property
    def per_sample(self) -> bool:
        return self.matrix.ndim == 3

    @property
    def is_symmetric(self) -> bool:
        """Whether its entries have at most two values, as when all mistakes are equally likely."""
        least, most = self.matrix.aminmax()
        return bool(((self.matrix == least) | (self.matrix == most)).all())

    @property
    def requires_grad(self) -> bool:
        return self.matrix.requires_grad

    def detach(self) -> "Transition":
        return Transition(self.matrix.detach())

    def weighted_sum(self, p: Tensor) -> Tensor:
        """(K, K): the sum over the batch of each row k, weighted by that sample's p[k]."""
        return (p.unsqueeze(2) * self.matrix).sum(0)

    def row(self, clean: Tensor) -> Tensor:
        """(B, K): for each sample, how its clean class spreads over the noisy labels."""
        return _rows(self.matrix, clean)

    def column(self, labels: Tensor) -> Tensor:
        """(B, K): for each sample, how likely each clean class is to give its noisy label."""
        return _rows(self.matrix.mT, labels)

    def evidence(self, observed: Batch | Tensor) -> Tensor:
        """(B, K): L[k] = P(what was observed | clean = k), for a batch or for one noisy label a sample.

        For a batch, it is the label's column to the power `trust`, times `known`. A reviewed sample has
        the column of the label that it had before, and a `known` that is one-hot.
        """
        if isinstance(observed, Tensor):
            return self.column(observed)
        evidence = self.column(observed.labels if observed._former is None else observed._former)
        if observed.trust is not None:
            evidence = evidence.clamp_min(_FLOOR) ** observed.trust.unsqueeze(1)
        # A review holds even where T calls it impossible.
        return evidence if observed.known is None else evidence.clamp_min(_LEAST_REVIEWED) * observed.known

    @staticmethod
    def bayes(logits: Tensor, evidence: Tensor) -> Tensor:
        """Bayes' rule. The softmax of the result is the clean class's posterior, which is proportional to p * L."""
        return logits + evidence.clamp_min(_FLOOR).log()

    def posterior_logits(self, logits: Tensor, observed: Batch | Tensor) -> Tensor:
        """(B, K): `bayes` on the evidence of what was observed."""
        return self.bayes(logits, self.evidence(observed))

    def log_likelihood(self, logits: Tensor, labels: Batch | Tensor) -> Tensor:
        """(B,): ln (p . L), or ln (p @ T)[y], where p = softmax(logits). Finite for any logits and zeros in T."""
        return self.posterior_logits(logits.log_softmax(1), labels).logsumexp(1)

    def fit(self, logits: Tensor, labels: Batch | Tensor) -> Tensor:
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
