"""The interfaces that take part in training.

The engine calls, in this order: `setup`; the warm-up, if any part asks for one; `after_warm_up`; the stages
of `stages_before`; the main stage, with `before_epoch` and `choose_samples` ahead of each epoch and
`after_step` behind each step; `after_training`; and the stages of `stages_after`. Random draws
come from torch's global generator, which the engine seeds.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import ClassVar, Literal

import attrs
import torch
from torch import Tensor

from nlcore.api.batch import Batch, Output
from nlcore.api.context import Context
from nlcore.api.errors import UsageError
from nlcore.api.network import Network
from nlcore.api.plugin import Plugin
from nlcore.api.stage import Epoch, Optimiser, Stage, Trainable, WarmUp
from nlcore.api.transition import CachedColumns, Transition, fault_of


@attrs.define
class Method(Plugin):
    uses_predictor: ClassVar[bool] = False
    """Whether it calls `Context.panel`. The run then records its predictor, and lists wrong labels by that."""

    context: Context = attrs.field(init=False, default=None, repr=False, eq=False)

    def setup(self) -> None:
        """Create modules and other state. Raise `UsageError` to refuse the job before any training."""

    def warm_up(self) -> WarmUp | None:
        """Ask for plain cross-entropy first."""
        return None

    def after_warm_up(self) -> None:
        """Called once, with or without a warm-up."""

    def stages_before(self) -> Sequence[Stage]:
        """Its own stages, ahead of the main one. They are declared right after `setup`."""
        return ()

    def stages_after(self) -> Sequence[Stage]:
        """Its own stages, after the main one."""
        return ()

    def trains(self) -> Sequence[Trainable]:
        """Its own modules that learn in the main stage."""
        return ()

    def before_epoch(self, epoch: Epoch) -> None:
        """Called before each epoch of the main stage."""

    def choose_samples(self, ids: Tensor) -> Tensor:
        """Which of these samples the coming epoch trains on. Repeats are allowed."""
        return ids

    def after_step(self, batch: Batch) -> None:
        """Called after each step of the main stage, when the weights have moved, without gradients."""

    def after_training(self) -> None:
        """Called once, when the main stage has ended."""


def with_parts(method: Method) -> Iterator[Method]:
    yield method
    for field in attrs.fields(type(method)):
        if field.metadata.get("part") and isinstance(getattr(method, field.name), Method):
            yield from with_parts(getattr(method, field.name))


@attrs.define
class Estimator(Method):
    """Gives T for a batch. Each network has its own instance."""

    kind: ClassVar[str] = "estimator"
    tolerance: ClassVar[float] = 0.3
    """The T error that it stays within on the contract's planted noise."""

    learner: "Learner" = attrs.field(init=False, default=None, repr=False, eq=False)

    @property
    def per_sample(self) -> bool:
        """Whether `transition` is (B, K, K)."""
        return False

    @property
    def factorised(self) -> bool:
        """Whether its T(x) is a subclass of `Transition` that gives rows and columns without building (B, K, K)."""
        return False

    @property
    def frozen(self) -> bool:
        """A promise that T stays fixed in the main stage and has no regulariser, so it may be cached."""
        return False

    @property
    def uses_dynamics(self) -> bool:
        """Whether its `held_out_logits` follow `Context.running_logits`, and so improve with each epoch."""
        return False

    def transition(self, batch: Batch, output: Output) -> Transition:
        """T for these samples. If it carries a gradient, the engine fits it to the labels."""
        raise NotImplementedError

    def start_from(self, matrix: Tensor) -> None:
        """For `nlcore.loss`, if it learns T: take this (K, K) as the first T, in place of a warm-up."""
        raise UsageError(f"{type(self).__name__} finds its own first T. Leave out transition=.")

    def held_out_logits(self) -> Tensor | None:
        """(N, K), by id: its own p of the clean class, if that did not train on the sample.

        The run's list of wrong labels then rests on this, and not on a model that may have memorised them.
        """
        return None

    def regulariser(self, batch: Batch, output: Output, transition: Transition) -> Tensor | float:
        """Added to the loss, once a training step. `output` is live: detach what must not reach the network."""
        return 0.0


@attrs.define
class Utilizer(Method):
    """Turns logits, noisy labels and T into a loss. Each network has its own instance."""

    kind: ClassVar[str] = "utilizer"

    learner: "Learner" = attrs.field(init=False, default=None, repr=False, eq=False)

    @property
    def reads(self) -> Literal["nothing", "column", "matrix"]:
        """How much of T it needs. `column` promises to use only each sample's own label's column."""
        return "matrix"

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        """The batch's loss, a scalar. T is detached; it is the identity if the utilizer reads nothing."""
        raise NotImplementedError

    def live_loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        """The loss of a stage that revises T, which must send T a gradient."""
        return self.loss(logits, batch, transition.detach()) + transition.fit(logits, batch.labels)


@attrs.define(eq=False)
class Learner:
    """One network with its own estimator and utilizer, and the one rule that joins them."""

    _context: Context
    network: Network = attrs.field(metadata={"state": True})
    estimator: Estimator | None = attrs.field(metadata={"state": True})
    utilizer: Utilizer | None = attrs.field(metadata={"state": True})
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
        if self.estimator is None or isinstance(transition, CachedColumns):
            return loss
        if transition.requires_grad:
            loss = loss + transition.fit(output.logits, batch)
        return loss + self.estimator.regulariser(batch, output, transition)

    def transition(self, batch: Batch, output: Output) -> Transition:
        """T as the utilizer gets it."""
        if self.estimator is None:
            if self._identity is None:
                self._identity = Transition(torch.eye(self._context.num_classes, device=batch.labels.device))
            return self._identity
        transition = self.estimator.transition(batch, output)
        if not self._checked:  # a faulty T trains without an error, and would pass for a poor method
            name, self._checked = type(self.estimator).__name__, True
            if not isinstance(transition, Transition):
                raise UsageError(f"{name}.transition must return nlcore.Transition(matrix).")
            if not self.estimator.factorised and (fault := fault_of(transition.matrix)):
                self._context.warn(f"{name}: {fault}")
        return transition

    def choose_samples(self, ids: Tensor, *, shared: bool) -> Tensor:
        """The estimator's and then the utilizer's choice for the coming epoch.

        Where the epoch is `shared` with other networks, `loss` then skips the samples not chosen here.
        """
        chosen = ids
        for method in filter(None, (self.estimator, self.utilizer)):
            chosen = method.choose_samples(chosen)
        narrowed = shared and chosen is not ids
        self._repeats = chosen.bincount(minlength=len(self._context.labels)) if narrowed else None
        return chosen


@attrs.define
class Strategy(Method):
    """Which networks train on which samples."""

    kind: ClassVar[str] = "strategy"
    networks: ClassVar[int] = 1
    utilizer: ClassVar[Literal["required", "optional", "unused"]] = "required"
    """Whether it calls `Learner.loss`. With `optional`, a learner has a utilizer only if the user asks."""
    starts_frozen: ClassVar[bool] = False
    """Whether `Context.panel` reads the features of the pretrained backbone, as under `--freeze`. It then needs one."""

    learners: Sequence[Learner] = attrs.field(init=False, default=(), repr=False, eq=False)

    def implies(self, facts: Collection[str]) -> Mapping[str, object]:
        """Settings that follow from the data, such as `{"run.strategy": "mine"}` for a method to run in its place.

        `facts` holds those that are true of these: "utilizer" and "backbone", if the user chose a loss, and a network
        that trains; "lr", if they set the rate; "features", if the inputs are or serve as features; "predictable", if a
        predictor can read them; and "pretrained", if it can read the features of the network that trains. A plugin may
        go by its role. There is no `context` yet.
        """
        return {}

    def length(self, count: int, shape: tuple[int, ...]) -> float:
        """Multiplies the default epochs, for that many inputs of that shape. There is no `context` yet."""
        return 1

    def optimiser_of(self, network: Network) -> Optimiser | None:
        """For a learner's network in the main stage, asked before any training. None means the run's own."""
        return None

    def loss(self, batch: Batch) -> Tensor:
        """The sum of all networks' losses on this batch."""
        raise NotImplementedError

    def choose_samples(self, ids: Tensor) -> Tensor:
        """By default, what the estimators and utilizers choose. It may be (n, m), as in `Stage.samples`."""
        if len(self.learners) == 1:
            return self.learners[0].choose_samples(ids, shared=False)
        chosen = torch.cat([learner.choose_samples(ids, shared=True) for learner in self.learners])
        return ids[torch.isin(ids, chosen)]

    def predictors(self) -> Sequence[Network]:
        """The networks whose mean logits are the run's model. They may change between epochs, and after them."""
        return [learner.network for learner in self.learners]

    def delivered(self) -> str:
        """What the run's model is, in a few words, once it has trained."""
        count = len(self.predictors())
        return "the network" if count == 1 else f"the mean of {count} networks"

    def transition(self) -> Transition | None:
        """Its own estimate of one T for all samples, once trained. The run then also ranks the wrong labels."""
        return None
