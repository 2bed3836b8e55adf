"""One network with its own estimator and utilizer, and the one rule that joins them."""

from typing import TYPE_CHECKING

import attrs
import torch
from torch import Tensor

from nlcore.batch import Batch, Output
from nlcore.context import Context
from nlcore.errors import UsageError
from nlcore.network import Network
from nlcore.options import state
from nlcore.transition import CachedColumns, Transition, fault_of

if TYPE_CHECKING:
    from nlcore.methods import Estimator, Method, Utilizer


@attrs.define(eq=False)
class Learner:
    _context: Context
    network: Network = attrs.field(metadata={"state": True})
    estimator: "Estimator | None" = attrs.field(metadata={"state": True})
    utilizer: "Utilizer | None" = attrs.field(metadata={"state": True})
    _columns: Tensor | None = state()
    _repeats: Tensor | None = attrs.field(init=False, default=None)
    _identity: Transition | None = attrs.field(init=False, default=None)
    _checked: bool = attrs.field(init=False, default=False)

    def loss(self, batch: Batch, output: Output) -> Tensor:
        """utilizer(logits, sg T) + fit(sg p, T) + regulariser(p, T), where sg stops the gradient."""
        assert self.utilizer, "This strategy declares that it runs without a utilizer."
        if self._repeats is not None:
            rows = torch.repeat_interleave(self._repeats[batch.ids])
            batch, output = batch[rows], output[rows]
        if not len(batch):
            return output.logits.sum()
        transition = self.transition(batch, output)
        loss = self.utilizer.loss(output.logits, batch, transition.detach())
        if self.estimator is None or self._columns is not None:
            return loss
        if transition.matrix.requires_grad:
            loss = loss + transition.fit(output.logits, batch.labels)
        return loss + self.estimator.regulariser(batch, output, transition)

    def transition(self, batch: Batch, output: Output) -> Transition:
        """T as the utilizer gets it."""
        if self._columns is not None:
            return CachedColumns(self._columns[batch.ids])
        if self.estimator:
            return self._checked_once(self.estimator.transition(batch, output))
        if self._identity is None:
            self._identity = Transition(torch.eye(self._context.num_classes, device=batch.ids.device))
        return self._identity

    def _checked_once(self, transition: Transition) -> Transition:
        """A faulty T trains without an error, and would pass for a poor method."""
        if not self._checked:
            name, self._checked = type(self.estimator).__name__, True
            if not isinstance(transition, Transition):
                raise UsageError(f"{name}.transition must return nlcore.Transition(matrix).")
            if fault := fault_of(transition.matrix):
                self._context.warn(f"{name}: {fault}")
        return transition

    def choose_samples(self, ids: Tensor, *, shared: bool) -> Tensor:
        """The estimator's and then the utilizer's choice for the coming epoch.

        Where the epoch is `shared` with other networks, `loss` then skips the samples not chosen here.
        """
        chosen = ids
        for method in methods_of(self):
            chosen = method.choose_samples(chosen)
        narrowed = shared and chosen is not ids
        self._repeats = chosen.bincount(minlength=len(self._context.labels)) if narrowed else None
        return chosen

    @torch.no_grad()
    def _enter_main_stage(self) -> None:
        """Cache a frozen T(x) as N x K, so that its network need not run again."""
        estimator, utilizer = self.estimator, self.utilizer
        if (
            estimator
            and utilizer
            and estimator.per_sample
            and estimator.frozen
            and utilizer.reads == "column"
        ):
            columns = [
                self.transition(batch, output).column(batch.labels)
                for batch, output in self._context.outputs(self.network)
            ]
            self._columns = torch.cat(columns)

    def _leave_main_stage(self) -> None:
        self._columns = self._repeats = None


def methods_of(learner: Learner) -> list["Method"]:
    return [method for method in (learner.estimator, learner.utilizer) if method]
