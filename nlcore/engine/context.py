"""The engine's side of `Context` and of `Learner`."""

from collections.abc import Callable, Iterator, Sequence

import attrs
import torch
from torch import Tensor

from nlcore.api import (
    Batch,
    CachedColumns,
    Context,
    Learner,
    Network,
    Output,
    Panel,
    Predictor,
    Transition,
    UsageError,
    fits_whole,
    row_chunks,
    state,
)
from nlcore.config import Train, built_predictor
from nlcore.engine.dynamics import Dynamics
from nlcore.engine.feed import Feed
from nlcore.engine.logbook import Logbook
from nlcore.engine.networks import NetworkMaker
from nlcore.engine.observer import Observer
from nlcore.engine.predicting import JobPredictor, predict_out_of_fold
from nlcore.engine.splits import Splits
from nlcore.store import Progress

TRUE_T = "true T"


@attrs.define(eq=False, slots=False, repr=False)
class RunContext(Context):
    """A plugin's window on its job. The engine itself uses the job."""

    _settings: Train
    _splits: Splits
    _train: Feed
    _trainable: Feed
    _validation: Feed
    _maker: NetworkMaker
    _predictor: JobPredictor
    _dynamics: Dynamics
    _progress: Progress
    _observer: Observer

    def __attrs_post_init__(self) -> None:
        self.classes, self.input_shape = self._splits.data.classes, self._splits.data.train.shape
        self.labels, self.has_validation = self._train.labels, len(self._validation) > 0
        self.epochs, self.batch_size = self._settings.epochs, self._settings.batch_size
        self.optimiser, self.unlabelled = self._settings.optimiser, self._trainable.ids()[len(self._train) :]
        self.logbook = Logbook(len(self._trainable))

    @property
    def last_validation_accuracy(self) -> float | None:
        return self._progress.metrics[-1]["validation_accuracy"] if self._progress.metrics else None

    def new_network(self, outputs: int | None = None) -> Network:
        return self._maker.network(outputs or self.num_classes)

    def outputs(self, network: Network, ids: Tensor | None = None) -> Iterator[tuple[Batch, Output]]:
        return (self._train if ids is None else self._trainable).outputs(network, ids)

    def running_logits(self) -> Tensor:
        return self._dynamics.mean_logits(len(self.labels), self.num_classes)

    def cross_fit(self, features: Tensor, predictor: Predictor | str | None = None) -> Tensor:
        if features.ndim != 2 or len(features) != len(self.labels):
            raise UsageError(
                f"cross_fit needs one row of features for each of the {len(self.labels)} training samples, "
                f"not the shape {tuple(features.shape)}."
            )
        if not all(extreme.isfinite() for extreme in features.aminmax()):
            raise UsageError("cross_fit was given features that are not finite. Lower --lr, or use fp32.")
        rows, inputs = self._splits.train_rows, features.detach().float().cpu()
        task = self._predictor.task(inputs, self.labels.cpu(), rows)
        seed = int(torch.randint(2**62, ()))
        found = predict_out_of_fold(built_predictor(predictor or "predictor for cross_fit"), task, seed)
        return found.out_of_fold.logits.log_softmax(1).to(self.labels.device)

    def panel(self, network: Network) -> Panel:
        predictions, device = self._predictor.predictions(network), self.labels.device
        found = predictions.out_of_fold
        return Panel(
            logits=self._predictor.logits_of(predictions, self._train.rows),
            transition=Transition(found.matrix.to(device)),
            network=predictions.network,
            shares=found.shares,
            uncopied=self._predictor.uncopied(predictions),
            taught=found.posterior is not None,
            unlabelled=None if found.unlabelled is None else found.unlabelled.to(device),
        )

    def validation_hits(self, networks: Sequence[Network]) -> Tensor:
        if not self.has_validation:
            return torch.zeros(0, dtype=torch.bool)
        return self.guesses(self._validation, networks) == self._validation.labels.cpu()

    def guesses(self, feed: Feed, networks: Sequence[Network]) -> Tensor:
        return torch.cat([logits.argmax(1) for logits in self.held_out_logits(feed, networks)]).cpu()

    def held_out_logits(self, feed: Feed, networks: Sequence[Network]) -> Iterator[Tensor]:
        """The networks' mean, in batches. For training or validation samples, so the predictor answers by folds."""
        predictions = self._predictor.on_inputs
        others = [network for network in networks if not (predictions and network is predictions.network)]
        if predictions is None or len(others) == len(networks):
            yield from feed.logits(networks)
            return
        for chunk in row_chunks(len(feed), self.num_classes):
            some = attrs.evolve(feed, rows=feed.rows[chunk], labels=feed.labels[chunk])
            logits = self._predictor.held_out_logits(predictions, some.rows)
            yield (logits + (len(others) * torch.cat([*some.logits(others)]) if others else 0)) / len(
                networks
            )

    def validation_accuracy(self, networks: Sequence[Network]) -> float | None:
        hits = self.validation_hits(networks)
        return int(hits.sum()) / len(hits) if len(hits) else None

    def oracle_transition(self) -> Callable[[Tensor], Transition] | None:
        if (truth := self._splits.truth) is None:
            return None
        _add_once(self._progress.oracles, TRUE_T)
        if isinstance(truth.transition, Tensor):
            constant = Transition(truth.transition.to(self.labels.device, copy=True))
            return lambda ids: constant
        return lambda ids: Transition(truth.of(self._splits.train_rows[ids.cpu()]).to(self.labels.device))

    def oracle_noise_rate(self) -> float | None:
        truth = self._splits.truth
        if truth is None or truth.nominal_rate is None:
            return None
        _add_once(self._progress.oracles, "nominal noise rate")
        return truth.nominal_rate

    def log(self, name: str, value: Tensor | float) -> None:
        self.logbook.log(name, value)

    def log_selection(self, ids: Tensor, kept: Tensor, scores: Tensor | None = None) -> None:
        self.logbook.log_selection(ids, kept, scores)

    def log_predictions(self, ids: Tensor, logits: Tensor) -> None:
        self._dynamics.record(ids, logits)

    def note(self, message: str) -> None:
        if _add_once(self._progress.notes, message):
            self._observer.noted(message)

    def warn(self, message: str) -> None:
        if _add_once(self._progress.warnings, message):
            self._observer.warned(message)


def _add_once(messages: list[str], message: str) -> bool:
    new = message not in messages
    if new:
        messages.append(message)
    return new


@attrs.define(eq=False)
class RunLearner(Learner):
    """In the main stage it keeps a frozen T(x) as N x K, if that is small, so that the estimator need not run again."""

    _columns: Tensor | None = state()

    def loss(self, batch: Batch, output: Output) -> Tensor:
        self._context.log_predictions(batch.ids, output.logits)
        return super().loss(batch, output)

    def transition(self, batch: Batch, output: Output) -> Transition:
        if self._columns is None:
            return super().transition(batch, output)
        return CachedColumns(self._columns[batch.ids])

    @torch.no_grad()
    def enter_main_stage(self) -> None:
        estimator, utilizer = self.estimator, self.utilizer
        if (
            estimator
            and utilizer
            and estimator.per_sample
            and estimator.frozen
            and utilizer.reads == "column"
            and fits_whole(len(self._context.labels), self._context.num_classes)
        ):
            passes = self._context.outputs(self.network)
            self._columns = torch.cat(
                [self.transition(batch, out).column(batch.labels) for batch, out in passes]
            )

    def leave_main_stage(self) -> None:
        self._columns = self._repeats = None
