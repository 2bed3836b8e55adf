import attrs
import torch
from torch import Tensor

from nl_plugins.ensemble.members.linear import Affine
from nl_plugins.maths.kernel import bandwidth_of, matern_kernel
from nl_plugins.maths.ridge import Ridge
from nlcore import FittedModel, Folds, Member

_MOST_LANDMARKS = 1024  # the time grows with their square
_MANY_SAMPLES = 30_000  # beyond which half as many landmarks keep the time in step with the other members'
_CHUNK = 4096


class KernelModel(Affine):
    landmarks: Tensor
    bandwidth: Tensor

    @property
    def training_values(self) -> str:
        return (
            f"the features of {len(self.landmarks):,} training samples, as a kernel's landmarks. Their scaling can be "
            "undone, and their weights show their labels"
        )

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(matern_kernel(features, self.landmarks, self.bandwidth))


class _Nystroem:
    """Ridge regression on Nyström's feature map. The first samples are its landmarks."""

    def __init__(self, folds: Folds) -> None:
        features = folds.features
        self._landmarks = features[
            : _MOST_LANDMARKS if len(features) <= _MANY_SAMPLES else _MOST_LANDMARKS // 2
        ]
        self._bandwidth = bandwidth_of(self._landmarks)
        among = matern_kernel(self._landmarks.double(), self._landmarks.double(), self._bandwidth)
        among.diagonal().add_(1e-4)
        self._factor = torch.linalg.cholesky(among).T.float()
        mapped = torch.cat([self._mapped(part) for part in features.split(_CHUNK)])
        self._centre = mapped.mean(0)
        self._ridge = Ridge(mapped.sub_(self._centre), folds.used, folds.targets, folds.groups)

    def _mapped(self, features: Tensor) -> Tensor:
        similarity = matern_kernel(features, self._landmarks, self._bandwidth)
        mapped: Tensor = torch.linalg.solve_triangular(self._factor, similarity, upper=True, left=False)
        return mapped

    def __call__(self, targets: Tensor) -> tuple[Tensor, FittedModel]:
        scores, weights = self._ridge(targets)
        bias = -self._centre @ weights
        weights = torch.linalg.solve_triangular(self._factor, weights, upper=True)
        return scores, KernelModel(
            landmarks=self._landmarks, bandwidth=self._bandwidth, weights=weights, bias=bias
        )


@attrs.define
class KernelRidge(Member):
    """Kernel ridge regression with a Matérn 3/2 kernel, on up to 1,024 Nyström landmarks."""

    paper = "Williams and Seeger, NeurIPS 2001"
    in_rounds = True

    def fit_chains(self, folds: Folds, targets: Tensor) -> tuple[Tensor, FittedModel]:
        return folds.shared(_Nystroem)(targets)
