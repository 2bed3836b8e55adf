"""`nlcore.loss`: an estimator and a utilizer as a torch module, whose hooks it calls as the engine would."""

from typing import Any

import attrs
import torch
from torch import Tensor

from nlcore.api import (
    Epoch,
    Estimator,
    Learner,
    Method,
    Output,
    PerSample,
    Transition,
    UsageError,
    Utilizer,
    descend_along,
    state,
    with_parts,
)
from nlcore.apps.own_loop.context import AbsentNetwork, LoopBatch, LoopContext, needs_engine
from nlcore.apps.own_loop.methods import GivenT, as_matrix, methods_of
from nlcore.apps.own_loop.stateful import Stateful
from nlcore.apps.own_loop.steps import as_classes, require_below, require_logits, whole_batch
from nlcore.engine import Dynamics
from nlcore.store import snapshot


def loss(
    method: str | Utilizer | Estimator,
    /,
    transition: Any = None,
    *,
    estimator: str | Estimator | None = None,
    labels: Any = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    num_classes: int | None = None,
    num_features: int | None = None,
    **options: object,
) -> "RobustLoss":
    """A loss for your own training loop. If the method needs a keyword that is missing, an error names it.

    Args:
        method: A utilizer; or an estimator that learns T, which then gets `forward`.
        transition: T, as (K, K) with a row for each clean class. An estimator that learns one T starts there.
        estimator: One that learns T, for a utilizer of your choice.
        labels: Those of all training samples. A sample's id is its position here.
        epochs: How many the loop runs. Schedules and warm-ups are shares of them.
        batch_size: The samples of a step, over all processes.
        num_classes: By default that of `transition`, or else of `labels`.
        num_features: The width of the features, for an estimator of T(x).
        options: The methods' own, as `nl list-plugins NAME` shows them.

    Example:
        criterion = nlcore.loss("rent", transition=nlcore.estimate_transition(features, labels))
        criterion(model(inputs), targets).backward()
    """
    matrix = None if transition is None else as_matrix(transition)
    labels = None if labels is None else as_classes(labels, "labels").cpu()
    if matrix is not None and num_classes not in (None, len(matrix)):
        raise UsageError(f"transition has {len(matrix)} classes, and num_classes is {num_classes}.")
    num_classes = num_classes if matrix is None else len(matrix)
    if labels is not None:
        num_classes = num_classes or int(labels.max()) + 1
        require_below(labels, num_classes, "labels")
    context = LoopContext(
        labels=labels,
        epochs=epochs,
        batch_size=batch_size,
        num_classes=num_classes,
        num_features=num_features,
    )
    learner = Learner(context, AbsentNetwork(context), *methods_of(method, estimator, matrix, options))
    return RobustLoss(context, learner, matrix)


@attrs.define(eq=False)
class _Clock:
    """An epoch has ended when as many samples have trained as there are labels."""

    seen: int = state(0)
    begun: int = state(0)
    """The epochs of the main stage for which `before_epoch` was called."""


class RobustLoss(Stateful):
    """What `nlcore.loss` gives. It computes in float32, and under DDP on the batches of all processes together.

    After `.eval()` it learns nothing. A method that has state then gives the labels' negative log-likelihood.
    """

    def __init__(self, context: LoopContext, learner: Learner, start: Tensor | None) -> None:
        methods = [method for method in (learner.estimator, learner.utilizer) if method]
        _set_up(methods, context, learner)
        learned = None if isinstance(learner.estimator, GivenT) else learner.estimator
        is_started = learned is not None and start is not None
        if learned and start is not None:
            learned.start_from(start)
        warm_up_epochs = _warm_up_epochs([m for m in methods if not (is_started and m is learned)], context)
        owners: dict[str, Any] = {
            "utilizer": learner.utilizer,
            **({"estimator": learner.estimator} if learner.estimator else {}),
        }
        is_stateless = not (learned or snapshot.has_state({"utilizer": learner.utilizer}))
        if learned and learned.uses_dynamics:
            owners["training_dynamics"] = context.dynamics = Dynamics(context.labels)
            context.given("epochs")
        clock = _Clock()
        super().__init__(owners | {"clock": clock, "last_pass": context.last_pass})
        self._context, self._learner, self._methods, self._clock = context, learner, methods, clock
        self._warm_up_epochs, self._is_stateless, self._checked = warm_up_epochs, is_stateless, False
        self._tables = [module for module in self.modules() if isinstance(module, PerSample)]

    def forward(
        self, logits: Tensor, labels: Tensor, ids: Tensor | None = None, features: Tensor | None = None
    ) -> Tensor:
        """The batch's loss, from (B, K) logits and (B,) noisy labels.

        `ids` are the samples' positions in the training set, and `features` the (B, D) that the last layer reads.
        """
        labels, ids = as_classes(labels, "labels"), None if ids is None else as_classes(ids, "ids")
        self._check(logits, labels, ids, features)
        if logits.device != self._device:
            self._move_to(logits.device)
        step = logits.float(), labels.to(logits.device), None if ids is None else ids.to(logits.device)
        features = None if features is None else features.flatten(1).float()
        with torch.autocast(logits.device.type, enabled=False):
            self._learner.network.train(self.training)
            if not self.training:
                return self._evaluated(*step, features)
            # A process that validates alone would wait for the others.
            return self._trained(
                *(whole_batch(*step, features) if logits.requires_grad else (*step, features))
            )

    @property
    @torch.no_grad()
    def transition(self) -> Tensor | None:
        """(K, K): the T that it now uses, or None if it has none. For T(x), row k is the mean weighted by p_k(x)."""
        learner = self._learner
        if learner.estimator is None:
            return None
        learner.network.eval()
        if not learner.estimator.per_sample:
            return learner.transition(*next(self._context.outputs(learner.network, torch.tensor([0])))).matrix
        passes = self._context.outputs(learner.network)
        sums = sum(
            learner.transition(batch, out).weighted_sum(out.logits.softmax(1)) for batch, out in passes
        )
        return torch.nn.functional.normalize(torch.as_tensor(sums), p=1)

    def param_groups(self) -> list[dict[str, Any]]:
        """Its parameters, for your Adam or AdamW: at the rate that the method was tuned with, and without decay.

        Example:
            torch.optim.AdamW([{"params": model.parameters()}, *criterion.param_groups()], lr=1e-3)
        """
        return [
            {"params": [*each.module.parameters()], "weight_decay": 0.0}
            | ({"lr": each.optimiser.lr} if each.optimiser else {})
            for method in self._methods
            for each in method.trains()
        ]

    def _move_to(self, device: torch.device) -> None:
        super()._move_to(device)
        self._context.move_to(device)
        network = self._learner.network
        network.mean, network.std = network.mean.to(device), network.std.to(device)

    def _check(self, logits: Tensor, labels: Tensor, ids: Tensor | None, features: Tensor | None) -> None:
        facts = self._context.facts
        require_logits(logits, facts["num_classes"], labels=labels, ids=ids, features=features)
        facts["num_classes"] = logits.shape[1]
        require_below(labels, logits.shape[1], "labels")
        if not self.training:
            return
        if facts["num_features"] not in (None, None if features is None else features[0].numel()):
            raise UsageError(
                f"Call it with features=, which must have {facts['num_features']} values a sample."
            )
        if ids is None or facts["labels"] is None:
            return
        require_below(ids, len(facts["labels"]), "ids")
        if not self._checked and not facts["labels"].cpu()[ids.cpu()].equal(labels.cpu()):
            raise UsageError(
                "The batch's labels are not those that labels= has at its ids. An id is a position in labels=, which "
                "after a Subset or a random_split may differ from that in the data set."
            )
        self._checked = True

    def _evaluated(
        self, logits: Tensor, labels: Tensor, ids: Tensor | None, features: Tensor | None
    ) -> Tensor:
        batch, estimator = LoopBatch(labels, ids, 1.0), self._learner.estimator
        output = Output(logits, logits[:, :0] if features is None else features)
        if self._is_stateless:
            return self._learner.loss(batch, output)
        matrix = self.transition if estimator else torch.eye(logits.shape[1], device=logits.device)
        assert matrix is not None
        return -Transition(matrix).log_likelihood(logits, labels).mean()

    def _trained(self, logits: Tensor, labels: Tensor, ids: Tensor | None, features: Tensor | None) -> Tensor:
        context, clock, progress = self._context, self._clock, None
        is_warming_up = False
        if context.facts["epochs"]:
            epochs_done = clock.seen / len(context.labels) - self._warm_up_epochs
            progress = min(1, (epochs_done + len(labels) / len(context.labels) / 2) / context.epochs)
            is_warming_up = epochs_done < 0
            if epochs_done >= clock.begun:
                self._begin_epoch()
        batch, output = (
            LoopBatch(labels, ids, progress),
            Output(logits, logits[:, :0] if features is None else features),
        )
        # Only a method with a T reads a pass.
        if progress is not None and self._learner.estimator and (ids is not None or not self._has_fixed_t):
            context.last_pass.record(context.labels, batch.ids, logits, features)
        clock.seen += len(labels)
        # DDP wants a gradient for every parameter at every step.
        unused = 0 * sum(parameter.sum() for parameter in self.parameters())
        if is_warming_up:
            return self._warm_up_loss(logits, labels) + unused
        if context.dynamics:
            context.dynamics.record(batch.ids, logits)
        value = self._learner.loss(batch, output)
        for table in self._tables:
            descend_along(table, value)
        with torch.no_grad():
            for method in self._methods:
                method.after_step(batch)
        return value + unused

    @property
    def _has_fixed_t(self) -> bool:
        return isinstance(self._learner.estimator, GivenT)

    def _warm_up_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        penalty = max(request.confidence_penalty for method in self._methods if (request := method.warm_up()))
        log_p = logits.log_softmax(1)
        return (
            penalty * (log_p.exp() * log_p).sum(1) - log_p.gather(1, labels.unsqueeze(1)).squeeze(1)
        ).mean()

    def _begin_epoch(self) -> None:
        context, index = self._context, self._clock.begun
        for method in self._methods if index == 0 else ():
            if self._warm_up_epochs or not method.warm_up():
                method.after_warm_up()
        for method in self._methods:
            method.before_epoch(Epoch(index, max(context.epochs, index + 1)))
        if context.dynamics:
            context.dynamics.start_epoch(index, recording=True)
        self._learner.choose_samples(torch.arange(len(context.labels), device=self._device), shared=True)
        snapshot.move_tensors(self._owners, self._device)
        self._clock.begun += 1


def _set_up(methods: list[Any], context: LoopContext, learner: Learner) -> None:
    for part in (part for method in methods for part in with_parts(method)):
        part.context, part.learner = context, learner  # type: ignore[attr-defined]
        if any(
            getattr(type(part), hook) is not getattr(Method, hook)
            for hook in ("stages_before", "stages_after")
        ):
            raise needs_engine(f"{type(part).__name__} trains in stages of its own")
    for method in methods:
        method.setup()


def _warm_up_epochs(methods: list[Any], context: LoopContext) -> int:
    """They come out of the caller's epochs, and `Context.epochs` becomes the rest."""
    requests = [(method, request) for method in methods if (request := method.warm_up())]
    # One T can also be learned from its paper's start, with no warm-up.
    optional = all(isinstance(method, Estimator) and not method.per_sample for method, _ in requests)
    if not requests or (optional and context.facts["epochs"] is None):
        return 0
    share, total = max(request.share for _, request in requests), context.epochs
    if total < 2:
        raise UsageError("This method starts with a warm-up, and so needs at least two epochs.")
    context.facts["epochs"] -= (epochs := min(total - 1, max(1, round(total * share / (1 + share)))))
    return epochs
