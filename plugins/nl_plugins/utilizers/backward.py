import attrs
import torch
from attrs.validators import ge, lt
from torch import Tensor

from nl_plugins.formulas import bounded_losses
from nlcore import Batch, Epoch, Transition, UsageError, Utilizer, option

_REMEDY = "Use --set backward.shrinkage=0.2, or --utilizer forward."


@attrs.define
class Backward(Utilizer):
    """sum_k inv(T)[y, k] l_k: on average over the noise, the clean loss.

    Some weights are negative, so with l_k = -ln p_k a network that can memorise drives the loss down without
    limit. Here l_k is -ln(p_k + floor), for which the correction is just as unbiased. It still overfits more
    than `forward`; a floor of 0.01 restrains that.

    T is ill-conditioned for a label whose |weights| sum to more than `largest_weight`. Such a T is refused if
    it is known before training. Otherwise the samples concerned get plain cross-entropy, with a warning
    if T is fixed. The paper does neither.
    """

    paper = "Patrini, Rozza, Menon, Nock and Qu, CVPR 2017"

    floor: float = option(1e-5, "Added to p inside the log, which bounds the loss.", ge(1e-30), lt(1))
    shrinkage: float = option(0.0, "Invert (1 - s) T + s I in place of T.", ge(0), lt(1))
    largest_weight: float = option(20.0, "The most that a sample's |weights| may sum to.", ge(1))

    def published(self) -> dict[str, object]:
        return {"floor": 1e-30, "largest_weight": 1e6}

    def setup(self) -> None:
        estimator = self.learner.estimator
        if (
            estimator
            and not (estimator.warm_up() or estimator.stages_before())
            and self._is_ill_conditioned()
        ):
            raise UsageError(f"T is singular or nearly so, and backward must invert it. {_REMEDY}")

    def before_epoch(self, epoch: Epoch) -> None:
        if epoch.index == 0 and self._is_ill_conditioned():
            self.context.warn(
                "The estimated T is singular or nearly so, and backward uses plain cross-entropy for the "
                f"labels that it cannot correct. {_REMEDY}"
            )

    @torch.no_grad()
    def _is_ill_conditioned(self) -> bool:
        estimator = self.learner.estimator
        if estimator is None or estimator.per_sample or not estimator.frozen:
            return False
        batch, output = next(self.context.outputs(self.learner.network, torch.tensor([0])))
        return not self._inverse(estimator.transition(batch, output).matrix)[1].all()

    def _inverse(self, matrix: Tensor) -> tuple[Tensor, Tensor]:
        """The inverse with the identity's rows in place of those unfit for use, and which rows were fit."""
        identity = torch.eye(matrix.shape[-1], device=matrix.device)
        inverse, failure = torch.linalg.inv_ex(matrix.lerp(identity, self.shrinkage))
        fit = (inverse.abs().sum(-1) <= self.largest_weight) & (failure == 0).unsqueeze(-1)
        return inverse.where(fit.unsqueeze(-1), identity), fit

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        weights = Transition(self._inverse(transition.matrix)[0]).row(batch.labels)
        return (weights * bounded_losses(logits, self.floor)).sum(1).mean()
