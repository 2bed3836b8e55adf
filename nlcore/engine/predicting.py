"""Asks predictors about a job's samples. A run and an audit do it alike."""

from collections.abc import Callable
from functools import cached_property, partial

import attrs
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d

from nlcore.api import (
    FittedModel,
    FittedNetwork,
    Network,
    OutOfFold,
    Panel,
    Predictor,
    Samples,
    Task,
    UsageError,
    before_review,
    discover,
    evaluating,
    groups_of,
    ids_of,
    independent_rows,
    merged_groups,
)
from nlcore.engine.frozen import FrozenNetwork
from nlcore.engine.hardware import Hardware, seed_of
from nlcore.engine.preparing import Prepared
from nlcore.engine.stores import open_store
from nlcore.store.fitted_layout import require_storable

_MOST_LEARNED_FEATURES = 1024


@attrs.frozen(eq=False)
class Predictions:
    """A predictor's answer, split into p and T, with the facts of its task that readers need."""

    out_of_fold: OutOfFold
    groups: Tensor
    class_sizes: Tensor
    network: Network | None = None
    """The predictor's model, if it reads the inputs."""


def predict_out_of_fold(predictor: Predictor, task: Task, seed: int) -> Predictions:
    """The one way from any predictor to p, T and the posterior."""
    name = type(predictor).__name__
    if task.num_classes > predictor.most_classes:
        raise UsageError(
            f"The predictor {name} takes up to {predictor.most_classes:,} classes, not {task.num_classes:,}. "
            "Name another --predictor or --estimator."
        )
    if isinstance(task.inputs, Tensor) and task.inputs.dtype == torch.float16 and not predictor.reads_half:
        task = attrs.evolve(task, inputs=task.inputs.float())
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        found = predictor.predict(task)
    if not (isinstance(found, OutOfFold) and found.logits.shape == (len(task.labels), task.num_classes)):
        raise UsageError(f"{name}.predict must give an nlcore.OutOfFold with N x K logits.")
    if not found.logits.amax(1).isfinite().all():
        raise UsageError(f"The predictor {name} gave logits that are not finite.")
    return completed(found, task)


@torch.no_grad()
def completed(found: OutOfFold, task: Task) -> Predictions:
    """With a T, and recalibrated on any reviews."""
    if found.transition is None:
        found = discover().function("split into p and T")(found, task)
    return Predictions(found.recalibrated(task.labels, task.reviewed), task.groups, task.class_sizes)


def task_of_features(
    features: Tensor, labels: Tensor, num_classes: int, copied: Tensor, given_groups: Tensor | None = None
) -> Task:
    groups, representatives = groups_of(copied, labels, features.__getitem__)
    return Task(
        inputs=features,
        labels=labels,
        num_classes=num_classes,
        groups=merged_groups(groups, given_groups),
        representatives=representatives,
    )


@attrs.define(eq=False, slots=False)
class JobPredictor:
    """The run's own predictor, on the training and validation samples. Nothing is fitted until it is asked for."""

    _make: Callable[[], Predictor]
    _prepared: Prepared
    _hardware: Hardware
    _seed: int
    on_inputs: Predictions | None = attrs.field(init=False, default=None)
    """Kept for this job, once it has been asked for."""

    @property
    def rows(self) -> Tensor:
        """The rows of the data that it predicts, in its order."""
        return self._prepared.splits.labelled_rows

    @property
    def reads_inputs(self) -> bool:
        return Panel.reads(self._samples.shape)

    @property
    def _samples(self) -> Samples:
        return self._prepared.features or self._prepared.splits.data.train

    @property
    def forecasts(self) -> bool:
        """Whether the validation samples are the latest, which folds would mix with their contemporaries."""
        splits = self._prepared.splits
        return splits.data.train.times is not None and len(splits.validation_rows) > 0

    def predictions(self, network: Network | None = None) -> Predictions:
        """From the inputs if they serve as features, and else from the network's."""
        if not self.reads_inputs:
            assert network
            return self._fitted(partial(self._features, network), self.rows)
        if self.on_inputs is None:
            self.on_inputs = self._fitted(self._inputs, self.rows)
            # A predictor knows no weights, so its model is then no candidate.
            if (model := self.on_inputs.out_of_fold.model) and self._samples.weights is None:
                require_storable(model, self._inputs(self.rows[:8]))
                self.on_inputs = attrs.evolve(self.on_inputs, network=self._as_network(model))
        return self.on_inputs

    def _as_network(self, model: FittedModel) -> Network:
        prepared, fitted = self._prepared, FittedNetwork(model, self._samples.shape)
        network: Network = fitted
        if prepared.features and prepared.frozen:
            network = FrozenNetwork(fitted, prepared.frozen, prepared.supplement)
        self._hardware.place(network)
        return network.eval()

    def logits_of(self, predictions: Predictions, rows: Tensor) -> Tensor:
        places = torch.searchsorted(self.rows, rows.cpu())
        return predictions.out_of_fold.logits.index_select(0, places).to(self._hardware.device)

    def held_out_logits(self, predictions: Predictions, rows: Tensor) -> Tensor:
        """Out of fold. The latest samples, though, are predicted from the earlier ones alone."""
        logits, rows = self.logits_of(predictions, rows)[:], rows.cpu()
        is_latest = torch.isin(rows, self._prepared.splits.validation_rows)
        if self.forecasts and is_latest.any() and (model := self._model_of_the_past):
            with torch.no_grad():
                logits[is_latest] = model(self._inputs(rows[is_latest])).log_softmax(1).to(logits.device)
        return logits

    @cached_property
    def _model_of_the_past(self) -> FittedModel | None:
        return self._fitted(self._inputs, self._prepared.splits.train_rows).out_of_fold.model

    def task(self, features: Tensor, labels: Tensor, rows: Tensor) -> Task:
        """About these rows of the data."""
        copies, classes = self._prepared.copies, len(self._prepared.splits.data.classes)
        task = task_of_features(features, labels, classes, copies.numbers(rows), copies.other_groups(rows))
        return attrs.evolve(task, device=self._hardware.device, in_parallel=self._hardware.in_parallel)

    def uncopied(self, predictions: Predictions) -> Tensor:
        splits, groups = self._prepared.splits, predictions.groups
        seen = groups[torch.searchsorted(self.rows, splits.train_rows)]
        held_out = groups[torch.searchsorted(self.rows, splits.validation_rows)]
        counts = torch.zeros_like(held_out, dtype=torch.bool)
        counts[independent_rows(splits.labels[splits.validation_rows], held_out)] = True
        return counts & ~torch.isin(held_out, seen)

    def _inputs(self, rows: Tensor) -> Tensor:
        samples = self._samples
        whole = isinstance(samples.inputs, Tensor) and rows.equal(torch.arange(len(samples)))
        return samples.kind.batched(samples.inputs if whole else samples.read(rows)).flatten(1)

    def _features(self, network: Network, rows: Tensor) -> Tensor:
        samples, parts = self._prepared.splits.data.train, []
        for stored in open_store(samples, self._hardware)(rows.split(128)):
            with evaluating(network):
                features = network.features(samples.kind.batched(stored))
            parts.append(adaptive_avg_pool1d(features.cpu(), min(network.width, _MOST_LEARNED_FEATURES)))
        if not all(part.isfinite().all() for part in parts):
            raise UsageError("The network's features are not finite. Lower --lr, or use fp32.")
        return torch.cat(parts)

    def _fitted(self, features_of: Callable[[Tensor], Tensor], rows: Tensor) -> Predictions:
        splits, supplement = self._prepared.splits, self._prepared.supplement
        if splits.answers:  # their files list the samples in any order, which must not change the folds
            ids = ids_of(splits.data.train)
            rows = rows.new_tensor(sorted(rows.tolist(), key=lambda row: (len(ids[row]), ids[row])))
        labels, reviewed = before_review(splits.data, splits.labels)
        task = attrs.evolve(
            self.task(features_of(rows), labels[rows], rows),
            table_columns=supplement.table_columns if supplement else 0,
            unlabelled=features_of(splits.unlabelled_rows) if len(splits.unlabelled_rows) else None,
            reviewed=None if reviewed is None else reviewed[rows],
        )
        found, order = predict_out_of_fold(self._make(), task, seed_of(self._seed, "folds")), rows.argsort()
        return attrs.evolve(found, out_of_fold=found.out_of_fold.of_rows(order), groups=found.groups[order])
