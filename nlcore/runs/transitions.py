"""T(x) for any samples, from a finished run's estimators. They are set up again and given their stored state."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import attrs
import torch
from torch import Tensor

from nlcore.api import Backbone, Context, Estimator, Learner, Network, Transition, UnseenBatch, UsageError
from nlcore.config import Chosen, Train, build
from nlcore.engine import Observer
from nlcore.runs.new_samples import new_samples
from nlcore.store import EstimatorFile, ModelFile, snapshot

_BATCH = 128
_MOST_BYTES = 8 * 2**30


@torch.no_grad()
def unseen_transitions(learners: Sequence[Learner], inputs: Tensor) -> list[Transition]:
    return [
        learner.estimator.transition(UnseenBatch(inputs), learner.network(inputs))
        for learner in learners
        if learner.estimator
    ]


class _FinishedContext(Context):
    """All that `setup` may ask of a run whose data is no longer at hand."""

    def __init__(self, saved: ModelFile, stored: EstimatorFile, backbone: Backbone) -> None:
        self._backbone, self._shape = backbone, saved.model.get_submodule("networks.0").shape
        self.classes, self.labels, self.has_validation = (
            tuple(saved.classes),
            stored.labels,
            stored.has_validation,
        )
        self.input_shape = self._shape if saved.model.frozen else saved.input_shape  # type: ignore[assignment]
        train = build(Train, "train", stored.train)
        self.epochs, self.batch_size, self.optimiser = train.epochs, train.batch_size, train.optimiser

    def new_network(self, outputs: int | None = None) -> Network:
        shape: Any = self._shape
        return Network(self._backbone.build(shape), shape, outputs or self.num_classes)

    def _needs_the_data(self, *arguments: object, **keywords: object) -> NoReturn:
        raise UsageError(
            "This estimator needs the run's data to give T(x), so it has none for other samples."
        )

    outputs = cross_fit = panel = validation_hits = validation_accuracy = _needs_the_data
    oracle_transition = oracle_noise_rate = _needs_the_data

    def note(self, message: str) -> None:
        pass

    warn = note


@attrs.frozen(eq=False)
class Estimators:
    stored: EstimatorFile
    estimator: Chosen
    backbone: Backbone
    """The one that trained."""

    def learner(self, saved: ModelFile, index: int) -> Learner:
        chosen, networks = copy.deepcopy(self.estimator), saved.model.networks
        estimator: Estimator = chosen.plugin
        context, network = (
            _FinishedContext(saved, self.stored, self.backbone),
            networks[index % len(networks)],
        )
        assert isinstance(network, Network)
        learner = Learner(context, network, estimator, None)
        for part in chosen.with_parts():
            if isinstance(part.plugin, Estimator):
                part.plugin.context, part.plugin.learner = context, learner
        estimator.setup()
        snapshot.restore({"estimator": estimator}, self.stored.states[index], torch.device("cpu"))
        for module in snapshot.modules({"estimator": estimator}):
            module.eval()
        return learner


@torch.no_grad()
def transition_for(
    saved: ModelFile, estimators: Estimators | Callable[[], Estimators] | None, data: Any
) -> Tensor:
    """Without `estimators`, the run has one T for all."""
    assert saved.transition is not None
    samples = new_samples({"data": data}, saved, Observer())
    if estimators is None:
        return saved.transition.expand(len(samples), -1, -1)
    if len(samples) * saved.transition.nbytes > _MOST_BYTES:
        raise UsageError(
            f"T(x) of {len(samples):,} samples would pass {_MOST_BYTES >> 30} GiB. Ask for some at a time."
        )
    opened = estimators() if callable(estimators) else estimators
    with torch.random.fork_rng(devices=[]):
        learners = [opened.learner(saved, index) for index in range(len(opened.stored.states))]
    matrices = torch.empty(len(samples), *saved.transition.shape)
    for rows in torch.arange(len(samples)).split(_BATCH):
        inputs = samples.kind.batched(samples.read(rows))
        transitions = unseen_transitions(learners, saved.model.encoded(inputs))
        matrices[rows] = torch.stack([each.matrix for each in transitions]).mean(0)
    return matrices
