"""Asks predictors about a job's samples. A run and an audit do it alike."""

from collections.abc import Callable
from functools import cached_property, partial

import attrs
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d

from nlcore.api import (
    FittedNetwork,
    Network,
    OutOfFold,
    Panel,
    Predictor,
    Task,
    UsageError,
    before_review,
    discover,
    evaluating,
    groups_of,
    ids_of,
    merged_groups,
    numbered,
)
from nlcore.engine.copies import copies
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
    groups, representatives = groups_of(copied, labels, features)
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
        return Panel.reads(self._prepared.splits.data.train.shape)

    @cached_property
    def copies(self) -> Tensor:
        """By row of the data."""
        return copies(self._prepared.original.data.train, self._hardware)

    def predictions(self, network: Network | None = None) -> Predictions:
        """From the inputs if they serve as features, and else from the network's."""
        if not self.reads_inputs:
            assert network
            return self._fitted(partial(self._features, network))
        if self.on_inputs is None:
            self.on_inputs = self._fitted(self._inputs)
            if model := self.on_inputs.out_of_fold.model:
                require_storable(model, self._inputs(self.rows[:8]))
                network = FittedNetwork(model, self._prepared.splits.data.train.shape).eval()
                self._hardware.place(network)
                self.on_inputs = attrs.evolve(self.on_inputs, network=network)
        return self.on_inputs

    def logits_of(self, predictions: Predictions, rows: Tensor) -> Tensor:
        places = torch.searchsorted(self.rows, rows.cpu())
        return predictions.out_of_fold.logits[places].to(self._hardware.device)

    def uncopied(self, predictions: Predictions) -> Tensor:
        splits, groups = self._prepared.splits, predictions.groups
        seen = groups[torch.searchsorted(self.rows, splits.train_rows)]
        return ~torch.isin(groups[torch.searchsorted(self.rows, splits.validation_rows)], seen)

    def _inputs(self, rows: Tensor) -> Tensor:
        samples = self._prepared.splits.data.train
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

    def _fitted(self, features_of: Callable[[Tensor], Tensor]) -> Predictions:
        splits, rows = self._prepared.splits, self.rows
        if splits.answers:  # their files list the samples in any order, which must not change the folds
            ids = ids_of(splits.data.train)
            rows = rows.new_tensor(sorted(rows.tolist(), key=lambda row: (len(ids[row]), ids[row])))
        copied = numbered(self.copies[rows].tolist()) if splits.answers else self.copies[rows]
        labels, reviewed = before_review(splits.data, splits.labels)
        task = attrs.evolve(
            task_of_features(
                features_of(rows), labels[rows], len(splits.data.classes), copied, splits.groups_at(rows)
            ),
            unlabelled=features_of(splits.unlabelled_rows) if len(splits.unlabelled_rows) else None,
            reviewed=None if reviewed is None else reviewed[rows],
        )
        found, order = predict_out_of_fold(self._make(), task, seed_of(self._seed, "folds")), rows.argsort()
        return attrs.evolve(found, out_of_fold=found.out_of_fold.of_rows(order), groups=found.groups[order])
