"""The engine's side of `Context` and of `Learner`."""

from collections.abc import Callable, Iterator, Sequence

import attrs
import torch
from torch import Tensor

from nlcore.api import Batch, CachedColumns, Context, Learner, Network, Output, Panel, Transition, state
from nlcore.config import Train
from nlcore.engine.cross_fitting import cross_fit
from nlcore.engine.feed import Feed
from nlcore.engine.logbook import Logbook
from nlcore.engine.networks import NetworkMaker
from nlcore.engine.observer import Observer
from nlcore.engine.panel_cache import PanelCache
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
    _panel_cache: PanelCache
    _progress: Progress
    _observer: Observer

    def __attrs_post_init__(self) -> None:
        self.classes, self.input_shape = self._splits.data.classes, self._splits.data.train.shape
        self.labels, self.has_validation = self._train.labels, len(self._validation) > 0
        self.epochs, self.batch_size = self._settings.epochs, self._settings.batch_size
        self.optimiser, self.unlabelled = self._settings.optimiser, self._trainable.ids()[len(self._train) :]
        self.logbook = Logbook(len(self._trainable))

    def new_network(self, outputs: int | None = None) -> Network:
        return self._maker.network(outputs or self.num_classes)

    def outputs(self, network: Network, ids: Tensor | None = None) -> Iterator[tuple[Batch, Output]]:
        return (self._train if ids is None else self._trainable).outputs(network, ids)

    def cross_fit(self, features: Tensor) -> Tensor:
        return cross_fit(features.to(self.labels.device), self.labels, self.num_classes)

    def panel(self, network: Network) -> Panel:
        out_of_fold = self._panel_cache.out_of_fold(network)
        return Panel(
            logits=self._panel_cache.held_out(out_of_fold, self._train.rows),
            transition=Transition(out_of_fold.matrix.to(self.labels.device)),
            network=out_of_fold.network if self._panel_cache.reads_inputs else None,
            shares=out_of_fold.shares,
            uncopied=self._panel_cache.uncopied(out_of_fold),
            taught=out_of_fold.is_recalibrated,
            unlabelled=None
            if out_of_fold.unlabelled is None
            else out_of_fold.unlabelled.to(self.labels.device),
        )

    def validation_hits(self, networks: Sequence[Network]) -> Tensor:
        if not self.has_validation:
            return torch.zeros(0, dtype=torch.bool)
        return self.guesses(self._validation, networks) == self._validation.labels.cpu()

    def guesses(self, feed: Feed, networks: Sequence[Network]) -> Tensor:
        """For training or validation samples, so the panel answers by its folds."""
        out_of_fold = self._panel_cache.on_inputs
        others = [network for network in networks if not (out_of_fold and network is out_of_fold.network)]
        if out_of_fold is None or len(others) == len(networks):
            return feed.guesses(networks)
        logits = self._panel_cache.held_out(out_of_fold, feed.rows)
        return (logits + (len(others) * torch.cat([*feed.logits(others)]) if others else 0)).argmax(1).cpu()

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
    """In the main stage it keeps a frozen T(x) as N x K, so that the estimator need not run again."""

    _columns: Tensor | None = state()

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
        ):
            passes = self._context.outputs(self.network)
            self._columns = torch.cat(
                [self.transition(batch, out).column(batch.labels) for batch, out in passes]
            )

    def leave_main_stage(self) -> None:
        self._columns = self._repeats = None
