import attrs
import torch
from attrs.validators import ge, lt
from torch import Tensor

from nlcore import Batch, Epoch, Transition, UsageError, Utilizer, option


@attrs.define
class Backward(Utilizer):
    """sum_k inv(T)[y, k] l_k: on average over the noise, the clean loss. It is unbounded below.

    A fixed T that cannot be inverted is refused. A learned or per-sample T may be nearly singular for
    single samples or steps; their weights are scaled down to `largest_weight`, which the paper does not do.
    """

    paper = "Patrini, Rozza, Menon, Nock and Qu, CVPR 2017"

    shrinkage: float = option(0.0, "Invert (1 - s) T + s I in place of T.", ge(0), lt(1))
    largest_weight: float = option(20.0, "The most that a sample's |weights| may sum to.", ge(1))

    def setup(self) -> None:
        estimator = self.learner.estimator
        if estimator and not (estimator.warm_up() or estimator.stages_before()):
            self._require_invertible()  # such a T is known before any training

    def before_epoch(self, epoch: Epoch) -> None:
        if epoch.index == 0:
            self._require_invertible()

    @torch.no_grad()
    def _require_invertible(self) -> None:
        estimator = self.learner.estimator
        if estimator is None or estimator.per_sample or not estimator.frozen:
            return
        ((batch, output),) = self.context.outputs(self.learner.network, torch.tensor([0]))
        condition = float(torch.linalg.cond(self._shrunk(estimator.transition(batch, output).matrix)))
        if condition < 1e4:
            return
        problem = (
            f"T is singular or nearly so (condition number {condition:.2g}), and backward must invert it."
        )
        remedy = "Use --set backward.shrinkage=0.2, or --utilizer forward."
        if not (estimator.warm_up() or estimator.stages_before()):
            raise UsageError(f"{problem} {remedy}")
        self.context.warn(f"The estimated {problem} Its weights are capped. {remedy}")

    def _shrunk(self, matrix: Tensor) -> Tensor:
        return matrix.lerp(torch.eye(matrix.shape[-1], device=matrix.device), self.shrinkage)

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        inverse, _ = torch.linalg.inv_ex(self._shrunk(transition.matrix))
        weights = Transition(inverse).row(batch.labels)
        size = weights.abs().sum(1, keepdim=True)
        weights = torch.where(size.isfinite(), weights * (self.largest_weight / size).clamp(max=1), 0)
        return -(weights * logits.log_softmax(1)).sum(1).mean()
