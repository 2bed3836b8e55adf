"""Assembles a run: its feeds, learners and list of stages. Every refusal happens here, before training."""

import copy
import math
import string
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import attrs
import torch
from torch import Tensor

from nlcore.api import (
    Batch,
    Epoch,
    Learner,
    Method,
    Stage,
    Strategy,
    Trainable,
    UsageError,
    before_review,
    collect_logits,
    discover,
    row_chunks,
    with_parts,
)
from nlcore.config import Config, Layer, built_predictor, changes_of
from nlcore.engine.context import TRUE_T, RunContext, RunLearner
from nlcore.engine.dynamics import Dynamics
from nlcore.engine.feed import Feed, Reviews
from nlcore.engine.frozen import FrozenNetwork
from nlcore.engine.hardware import Hardware
from nlcore.engine.networks import NetworkMaker
from nlcore.engine.observer import Observer
from nlcore.engine.predicting import JobPredictor
from nlcore.engine.preparing import Prepared
from nlcore.engine.stores import open_store
from nlcore.engine.weighting import BALANCED, named_weights
from nlcore.store import Plan, Progress, snapshot

WARM_UP, MAIN_STAGE = "warm-up", "train"


class Job:
    def __init__(
        self,
        config: Config,
        prepared: Prepared,
        hardware: Hardware,
        observer: Observer,
        progress: Progress | None = None,
    ) -> None:
        """`progress` is a checkpoint's, for a run that goes on."""
        self.config, self.prepared, self.hardware, self.observer = config, prepared, hardware, observer
        self.settings, self.splits, self.seed = config.settings, prepared.splits, config.run.seed
        settings, splits, data, device = self.settings, self.splits, self.splits.data, hardware.device
        self.progress = progress or Progress(
            notes=[*config.notes, *data.notes], options=config.options_that_differ()
        )
        maker = NetworkMaker(config.trained_backbone, data.train, splits.train_rows, settings, hardware)
        weighting = config.run.class_weight
        self.balances = bool(weighting and weighting.strip().lower() == BALANCED)
        self.class_weights = (
            named_weights(weighting, data.classes) if weighting and not self.balances else None
        )
        # Small inputs go in larger batches, unless K is so large that a T for each would not fit.
        roomy = min(2**18 // math.prod(maker.shape), 2**24 // len(data.classes) ** 2, 2048)
        pass_size = max(settings.train.batch_size, roomy * hardware.processes)
        store = open_store(data.train, hardware)
        former, clean = before_review(data, splits.labels)
        reviews = None if clean is None else Reviews(former.to(device), clean.to(device), len(data.classes))
        self.train, self.validation = (
            Feed(
                store,
                rows.to(device),
                splits.labels[rows].to(device),
                data.train.kind,
                pass_size,
                reviews=reviews,
            )
            for rows in (splits.train_rows, splits.validation_rows)
        )
        self.trainable = self.train.with_unlabelled(splits.unlabelled_rows)
        self.predictor = JobPredictor(
            lambda: config.plugin("predictor") or built_predictor("predictor"), prepared, hardware, self.seed
        )
        self.dynamics = Dynamics(self.trainable.labels)
        self.context = RunContext(
            settings.train,
            splits,
            self.train,
            self.trainable,
            self.validation,
            maker,
            self.predictor,
            self.dynamics,
            self.progress,
            observer,
        )
        self.strategy: Strategy = copy.deepcopy(config.plugin("strategy"))
        self.learners = [self._learner(index) for index in range(self.strategy.networks)]
        self.owners: snapshot.Owners = {
            "strategy": self.strategy,
            "training_dynamics": self.dynamics,
            **{f"learner{index}": learner for index, learner in enumerate(self.learners)},
        }
        self.methods = [*(m for learner in self.learners for m in _methods_of(learner)), self.strategy]
        self._set_up()
        self.stages = self._stages()

    def _learner(self, index: int) -> RunLearner:
        self.hardware.seed(self.seed, "network", index)
        estimator, utilizer = copy.deepcopy((self.config.plugin("estimator"), self.config.plugin("utilizer")))
        learner = RunLearner(self.context, self.context.new_network(), estimator, utilizer)
        for method in _methods_of(learner):
            for part in with_parts(method):
                part.context, part.learner = self.context, learner  # type: ignore[attr-defined]
        return learner

    def _set_up(self) -> None:
        for part in with_parts(self.strategy):
            part.context = self.context
            if isinstance(part, Strategy):
                part.learners = self.learners
        self._require_room()  # before `setup` allocates anything
        for index, method in enumerate(self.methods):
            self.call(method.setup, "setup", index)
        self._require_room()
        for module in snapshot.modules(self.owners):
            self.hardware.place(module.eval())

    def feed_of(self, rows: Tensor) -> Feed:
        """Any rows of the data, for a pass that trains nothing."""
        device = self.hardware.device
        return attrs.evolve(self.train, rows=rows.to(device), labels=self.splits.labels[rows].to(device))

    @property
    def gives_t(self) -> bool:
        return bool(self.learners[0].estimator) or type(self.strategy).transition is not Strategy.transition

    @property
    def takes_the_predictors_t(self) -> bool:
        estimator = self.learners[0].estimator
        return bool(estimator and estimator.uses_predictor) or self.stays_frozen

    @property
    def stays_frozen(self) -> bool:
        """Whether the strategy's model is the predictor's on the frozen backbone, and no network that trained."""
        return isinstance(self.strategy.predictors()[0], FrozenNetwork)

    @property
    def delivers_what_it_scored(self) -> bool:
        """Whether a network of the model is one that the epochs' metrics are about."""
        scored = [network for stage in self.stages for network in stage.scored]
        return any(network in scored for network in self.strategy.predictors())

    @property
    def learns_from_validation(self) -> bool:
        """A predictor's folds cover the validation samples too, and so their labels reach a method that asks it."""
        parts = (part for method in self.methods for part in with_parts(method))
        return len(self.validation) > 0 and any(part.uses_predictor for part in parts)

    def held_out_logits(self) -> Tensor | None:
        """The mean of the estimators' own out-of-fold p, if they have one."""
        offered = (learner.estimator.held_out_logits() for learner in self.learners if learner.estimator)
        held_out = [logits for logits in offered if logits is not None]
        if len(held_out) < 2:
            return held_out[0] if held_out else None
        chunks = (
            torch.stack([each[rows] for each in held_out]).mean(0) for rows in row_chunks(*held_out[0].shape)
        )
        return collect_logits(chunks, self.context.labels, self.context.num_classes)

    @property
    def lists_by_dynamics_alone(self) -> bool:
        """Without a T or a predictor. Where a predictor could read the inputs, `nl audit` is as quick and better."""
        return not (self.gives_t or self.config.plugin("predictor") or self.predictor.reads_inputs)

    def plain_epochs(self, work: int) -> float:
        """`Hardware.work` in epochs of plain training, in which each sample counts three times."""
        return work / (3 * len(self.train))

    def _needs_dynamics(self) -> bool:
        if any(learner.estimator and learner.estimator.uses_dynamics for learner in self.learners):
            return True
        has_better_p = self.config.plugin("predictor") or self.held_out_logits() is not None
        return self.lists_by_dynamics_alone or (self.gives_t and not has_better_p)

    @property
    def transition_bytes(self) -> int:
        learner = self.learners[0]
        copies = 6 if learner.estimator else 0  # T itself, and what its gradient and its optimiser hold
        if (estimator := learner.estimator) and estimator.per_sample:
            if not estimator.factorised or (learner.utilizer and learner.utilizer.reads == "matrix"):
                copies *= self.context.batch_size
            if not estimator.factorised and TRUE_T not in self.progress.oracles:
                copies += 8 * learner.network.head.in_features  # a head with K x K outputs
        return 4 * self.context.num_classes**2 * copies * len(self.learners)

    def _require_room(self) -> None:
        if (estimator := self.learners[0].estimator) and self.transition_bytes > self.hardware.memory:
            what, remedy, role = "A T", "a utilizer that needs none, such as", "plain utilizer"
            if estimator.per_sample:
                what, remedy, role = "A per-sample T", "one T, as with --estimator", "estimator of one T"
            raise UsageError(
                f"{what} over {self.context.num_classes:,} classes needs about {self.transition_bytes / 1e9:,.0f} GB, "
                f"and this device has {self.hardware.memory / 1e9:,.0f} GB. Use {remedy} {discover().default(role)}."
            )

    def call(self, hook: Callable[[], None], *key: object) -> None:
        self.hardware.seed(self.seed, *key)
        hook()
        snapshot.move_tensors(self.owners, self.hardware.device)

    def _stages(self) -> list[Stage]:
        stages = [*self._own_stages("stages_before"), self._main_stage(), *self._own_stages("stages_after")]
        stages[0] = attrs.evolve(stages[0], start=partial(self._after_warm_up, stages[0].start))
        stages = [*self._warm_up(), *stages]
        saved = {id(p) for module in snapshot.modules(self.owners) for p in module.parameters()}
        for index, stage in enumerate(stages):
            if stage.name in (other.name for other in stages[:index]):
                raise UsageError(f"Two stages are named '{stage.name}'. Give each its own name.")
            if any(id(p) not in saved for trainable in stage.trains for p in trainable.module.parameters()):
                raise UsageError(
                    f"The stage '{stage.name}' trains a module that no plugin declares, so it would not be "
                    "saved. Create it in `setup`, and keep it in a field declared with nlcore.state()."
                )
        return stages

    def _own_stages(self, hook: str) -> Iterator[Stage]:
        for learner, letter in zip(self.learners, string.ascii_lowercase, strict=False):
            suffix = f"-{letter}" if len(self.learners) > 1 else ""
            for method in _methods_of(learner):
                yield from (
                    attrs.evolve(stage, name=stage.name + suffix) for stage in getattr(method, hook)()
                )
        yield from getattr(self.strategy, hook)()

    def _after_warm_up(self, then: Callable[[], None]) -> None:
        for method in self.methods:
            method.after_warm_up()
            snapshot.move_tensors(self.owners, self.hardware.device)
        then()

    def _warm_up(self) -> Sequence[Stage]:
        requests = [request for method in self.methods if (request := method.warm_up())]
        epochs = self.settings.train.warmup_epochs
        if epochs is None:
            epochs = max((self.context.share_of_epochs(request.share) for request in requests), default=0)
        given = self.config.request.setting("train", "warmup_epochs")
        if requests and not epochs and given and given.layer > Layer.FILE:
            self.context.warn("With no warm-up, this method starts from the network's first weights.")
        penalty = max((request.confidence_penalty for request in requests), default=0)
        networks = [learner.network for learner in self.learners]

        def loss(batch: Batch) -> Tensor:
            log_p = torch.stack([network(batch.inputs).logits.log_softmax(1) for network in networks], 2)
            losses = -log_p.gather(1, batch.labels.view(-1, 1, 1).expand(-1, 1, len(networks))).squeeze(1)
            if penalty:
                losses = losses + penalty * (log_p.exp() * log_p).sum(1)
            return losses.mean(0).sum()

        self.warm_up_recipe = (epochs, penalty) if epochs else None
        trains = [Trainable(network, self.settings.warmup) for network in networks]
        return (
            [Stage(name=WARM_UP, epochs=epochs, trains=trains, loss=loss, scored=networks)] if epochs else []
        )

    def _main_stage(self) -> Stage:
        predictors = list(self.strategy.predictors())

        def start() -> None:
            for learner in self.learners:
                learner.enter_main_stage()

        def samples(epoch: Epoch) -> Tensor:
            for method in self.methods:
                method.before_epoch(epoch)
            self.dynamics.start_epoch(epoch.index, self._needs_dynamics())
            predictors[:] = self.strategy.predictors()
            return self.strategy.choose_samples(self.train.ids())

        def after_step(batch: Batch) -> None:
            for method in self.methods:
                method.after_step(batch)

        def finish() -> None:
            for learner in self.learners:
                learner.leave_main_stage()
            for method in self.methods:
                method.after_training()
                snapshot.move_tensors(self.owners, self.hardware.device)

        networks = [
            Trainable(learner.network, self.strategy.optimiser_of(learner.network))
            for learner in self.learners
        ]
        return Stage(
            name=MAIN_STAGE,
            epochs=self.settings.train.epochs,
            trains=[*networks, *(trainable for method in self.methods for trainable in method.trains())],
            loss=self.strategy.loss,
            start=start,
            samples=samples,
            after_step=after_step,
            scored=predictors,
            finish=finish,
        )

    def plan(self) -> Plan:
        data, truth = self.splits.data, self.splits.truth
        return Plan(
            config=self.config.tables(),
            stages=tuple((stage.name, stage.epochs) for stage in self.stages),
            classes=data.classes,
            input_shape=self.prepared.original.data.train.shape,
            samples={
                "train": len(self.splits.train_rows),
                "validation": len(self.splits.validation_rows),
                "test": len(data.test or ()),
                **({"unlabelled": len(data.unlabelled_rows)} if data.unlabelled_rows is not None else {}),
            },
            noise_rate=truth.rate if truth else None,
            oracles=tuple(self.progress.oracles),
            notes=(*self.config.notes, *data.notes),
            device=str(self.hardware.describe()["device"]),
            processes=self.hardware.processes,
            changes=changes_of(self.config),
        )


def _methods_of(learner: Learner) -> list[Method]:
    return [method for method in (learner.estimator, learner.utilizer) if method]
