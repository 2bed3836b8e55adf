"""The engine's side of `Context`."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from nlcore.batch import Batch, Output
from nlcore.config import Config
from nlcore.context import Context
from nlcore.engine.augment import plain
from nlcore.engine.checkpoint import Progress
from nlcore.engine.feed import Feed, open_store
from nlcore.engine.hardware import Hardware
from nlcore.engine.networks import input_spec, new_encoder
from nlcore.engine.splits import Splits, spread
from nlcore.network import Model, Network, evaluating
from nlcore.observer import Observer
from nlcore.transition import Transition


class Services(Context):
    def __init__(self, config: Config, splits: Splits, hardware: Hardware, observer: Observer) -> None:
        self._config, self._splits, self._hardware, self._observer = config, splits, hardware, observer
        self._progress = Progress()
        data, settings, device = splits.data, config.settings, hardware.device
        store = open_store(data.train, hardware, settings.data.workers)
        self._train, self._validation = (
            Feed(store, rows.to(device), splits.labels[rows].to(device))
            for rows in (splits.train_rows, splits.validation_rows)
        )
        self.classes = data.classes
        self.labels = self._train.labels
        self.input_shape = data.train.shape
        self.epochs = settings.train.epochs
        self.batch_size = settings.train.batch_size
        self.optimiser = settings.train.optimiser
        self.has_validation = len(self._validation) > 0
        self._spec = input_spec(config.trained_backbone, self.input_shape, settings.data.image_size)
        self._mean, self._std = self._normalisation()
        # Small inputs go in larger batches, unless K is so large that a T for each would not fit.
        roomy = min(2**18 // math.prod(self._spec.shape), 2**24 // self.num_classes**2, 2048)
        self._evaluation_batch = max(self.batch_size, roomy * hardware.processes)

    def _normalisation(self) -> tuple[Tensor, Tensor]:
        if self._spec.mean is not None and self._spec.std is not None:
            return torch.tensor(self._spec.mean), torch.tensor(self._spec.std)
        rows, samples = self._splits.train_rows, self._splits.data.train
        if len(self.input_shape) == 3 or not isinstance(samples.inputs, Tensor):
            rows = rows[spread(len(rows), max(64, 2**23 // math.prod(self.input_shape)))]
        # Features use every row: a rare one that a sample missed would be scaled wrongly.
        sums = torch.zeros(2, self.input_shape[0], dtype=torch.float64)
        count = 0
        for chunk in rows.split(max(1, 2**21 // math.prod(self.input_shape))):
            values = plain(samples.read(chunk)).movedim(1, -1).flatten(0, -2).double()
            sums += torch.stack([values.sum(0), values.square().sum(0)])
            count += len(values)
        mean, square = sums / count
        std = (square - mean**2).clamp_min(0).sqrt()
        return mean.float(), torch.where(std > 1e-6 * mean.abs(), std, 1).float()

    def new_network(self, outputs: int | None = None) -> Network:
        config, wrap = self._config, partial(Network, outputs=outputs or self.num_classes)
        network = new_encoder(config, config.trained_backbone, self._spec, self._hardware, wrap)
        network.mean.view(-1).copy_(self._mean)
        network.std.view(-1).copy_(self._std)
        return network

    def outputs(self, network: Network, ids: Tensor | None = None) -> Iterator[tuple[Batch, Output]]:
        for batch in self._train.in_order(self._evaluation_batch, ids):
            with evaluating(network):
                output = network(batch.inputs)
            yield batch, output

    def validation_accuracy(self, networks: Sequence[Network]) -> float | None:
        return self._accuracy(networks, self._validation) if self.has_validation else None

    def _accuracy(self, networks: Sequence[Network], feed: Feed) -> float:
        return int(self._hits(networks, feed).sum()) / len(feed)

    def _hits(self, networks: Sequence[Network], feed: Feed) -> Tensor:
        return self._guesses(networks, feed) == feed.labels.cpu()

    def _guesses(self, networks: Sequence[Network], feed: Feed) -> Tensor:
        return torch.cat([logits.argmax(1) for logits in self._logits(networks, feed)]).cpu()

    def _logits(self, networks: Sequence[Network], feed: Feed) -> Iterator[Tensor]:
        model = Model(networks)
        for batch in feed.in_order(self._evaluation_batch):
            with evaluating(*networks):
                logits = model(batch.inputs)
            yield logits

    def oracle_transition(self) -> Callable[[Tensor], Transition] | None:
        if (truth := self._splits.truth) is None:
            return None
        _add_once(self._progress.oracles, "true T")
        if isinstance(truth.transition, Tensor):
            constant = Transition(truth.transition.to(self._hardware.device, copy=True))
            return lambda ids: constant
        return lambda ids: Transition(truth.of(self._splits.train_rows[ids.cpu()]).to(self._hardware.device))

    def oracle_noise_rate(self) -> float | None:
        truth = self._splits.truth
        if truth is None or truth.nominal_rate is None:
            return None
        _add_once(self._progress.oracles, "nominal noise rate")
        return truth.nominal_rate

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
