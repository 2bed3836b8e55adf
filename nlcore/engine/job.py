"""Assembles a run: data, learners and the list of stages. Every refusal happens here, before training."""

import copy
import string
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import attrs
import torch
from torch import Tensor

from nlcore.batch import Batch
from nlcore.config import Config
from nlcore.data import Data
from nlcore.engine import capacity, snapshot
from nlcore.engine.frozen import Features, frozen_encoder
from nlcore.engine.hardware import Hardware
from nlcore.engine.services import Services
from nlcore.engine.splits import Splits, split
from nlcore.errors import UsageError
from nlcore.learner import Learner, methods_of
from nlcore.methods import Method, Strategy
from nlcore.network import Encoder
from nlcore.observer import Observer
from nlcore.request import FILE, Request
from nlcore.results import Plan
from nlcore.stage import Epoch, Stage, Trainable

WARM_UP, MAIN_STAGE = "warm-up", "train"


class Job:
    def __init__(
        self,
        request: Request,
        hardware: Hardware,
        observer: Observer,
        *,
        dry: bool = False,
        data: Data | None = None,
    ) -> None:
        """`data` is the request's own, if the caller has loaded it already."""
        self.hardware, self.observer = hardware, observer
        self.config = config = Config(request)
        data = data or loaded(config, hardware)
        config.complete(data, hardware)
        self.settings = config.settings
        hardware.use_precision(self.settings.train.precision)
        self.given = self.splits = split(data, config.noise, self.settings.validation.fraction, config.seed)
        """`given` has the inputs as they were read; in `splits`, a frozen backbone has made them features."""
        self.frozen: Encoder | None = None
        self.seconds_for_features = 0.0
        if config.head:
            self._freeze(data, dry)
        self.assemble(self.splits)

    def assemble(self, splits: Splits) -> None:
        """New learners and stages for these samples."""
        self.splits = splits
        self.context = Services(self.config, splits, self.hardware, self.observer)
        self.context._progress.notes += splits.data.notes
        self.strategy = copy.deepcopy(self.config.strategy)
        self.learners = [self._learner(index) for index in range(self.strategy.networks)]
        self.strategy.learners = self.learners
        self.owners: snapshot.Owners = {
            "strategy": self.strategy,
            **{f"learner{index}": learner for index, learner in enumerate(self.learners)},
        }
        self.methods = [*(m for learner in self.learners for m in methods_of(learner)), self.strategy]
        self._set_up()
        self.stages = self._stages()

    def _freeze(self, data: Data, dry: bool) -> None:
        self.frozen = frozen_encoder(self.config, data.train.shape, self.hardware)
        features = Features(self.frozen, self.hardware, self.observer, self.settings.data.workers)
        data, self.seconds_for_features = features.sketch(data) if dry else (features.of_data(data), 0)
        self.splits = attrs.evolve(self.splits, data=data)
        self.hardware.use_precision("fp32")

    def _learner(self, index: int) -> Learner:
        self.hardware.seed(self.config.seed, "network", index)
        estimator, utilizer = copy.deepcopy((self.config.estimator, self.config.utilizer))
        learner = Learner(self.context, self.context.new_network(), estimator, utilizer)
        for method in methods_of(learner):
            for part in _with_parts(method):
                part.context, part.learner = self.context, learner  # type: ignore[attr-defined]
        return learner

    def _set_up(self) -> None:
        for part in _with_parts(self.strategy):
            part.context = self.context
            if isinstance(part, Strategy):
                part.learners = self.learners
        capacity.require_room_for_transition(self)  # before `setup` allocates anything
        for index, method in enumerate(self.methods):
            self.call(method.setup, "setup", index)
        capacity.require_room_for_transition(self)
        for module in snapshot.modules(self.owners):
            self.hardware.place(module.eval())

    def call(self, hook: Callable[[], None], *key: object) -> None:
        self.hardware.seed(self.config.seed, *key)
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
            for method in methods_of(learner):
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
        given = self.config.request.given("train", "warmup_epochs")
        if requests and not epochs and given and given.layer > FILE:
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
                learner._enter_main_stage()

        def samples(epoch: Epoch) -> Tensor:
            for method in self.methods:
                method.before_epoch(epoch)
            predictors[:] = self.strategy.predictors()
            return self.strategy.choose_samples(self.context._train.ids())

        def finish() -> None:
            for learner in self.learners:
                learner._leave_main_stage()

        networks = [Trainable(learner.network) for learner in self.learners]
        return Stage(
            name=MAIN_STAGE,
            epochs=self.settings.train.epochs,
            trains=[*networks, *(trainable for method in self.methods for trainable in method.trains())],
            loss=self.strategy.loss,
            start=start,
            samples=samples,
            scored=predictors,
            finish=finish,
        )

    def plan(self) -> Plan:
        data, truth = self.splits.data, self.splits.truth
        return Plan(
            config=self.config.tables(),
            stages=tuple((stage.name, stage.epochs) for stage in self.stages),
            classes=data.classes,
            input_shape=self.given.data.train.shape,
            samples={
                "train": len(self.splits.train_rows),
                "validation": len(self.splits.validation_rows),
                "test": len(data.test or ()),
            },
            noise_rate=truth.rate if truth else None,
            oracles=tuple(self.context._progress.oracles),
            notes=(*self.config.notes, *data.notes),
            device=str(self.hardware.describe()["device"]),
            processes=self.hardware.processes,
        )


def loaded(config: Config, hardware: Hardware) -> Data:
    with hardware.accelerator.local_main_process_first():  # one download a machine
        hardware.seed(config.seed, "data")
        data = config.load()
    capacity.require_within_limits(data)
    return data


def _with_parts(method: Method) -> Iterator[Method]:
    yield method
    for field in attrs.fields(type(method)):
        if field.metadata.get("part"):
            yield from _with_parts(getattr(method, field.name))
