"""What a plugin sees in place of the engine. Whatever it asks for and the caller did not give, an error names."""

from collections.abc import Iterator
from typing import Any, NoReturn

import attrs
import torch
from torch import Tensor, nn

from nlcore.api import (
    Batch,
    Context,
    Network,
    Optimiser,
    Output,
    Predictor,
    Task,
    UsageError,
    row_chunks,
    state,
    zero_logits,
)
from nlcore.config import built_predictor
from nlcore.engine import Dynamics, Observer, predict_out_of_fold

_PICTURES = (3, 224, 224)
"""Stands for any inputs from which the network learns its features."""
_MEANINGS = {
    "labels": "those of all training samples, in the order of their ids",
    "num_classes": "the number of logits",
    "num_features": "the width of the features that each call gets",
    "epochs": "how many the loop will run, and labels= to tell when one ends",
    "batch_size": "the samples of a step, over all processes",
}


class NeedsEngine(UsageError):
    """The method does what only nl's own loop can."""


def needs_engine(what: str) -> NeedsEngine:
    return NeedsEngine(
        f"{what}, so it needs nl's own loop. Train with nlcore.run, which takes your module as backbone=."
    )


def _needs(keyword: str) -> UsageError:
    return UsageError(f"This method needs nlcore.loss(..., {keyword}=...): {_MEANINGS[keyword]}.")


class LoopBatch(Batch):
    """It has no inputs, and ids and progress only if they are known."""

    __slots__ = ()

    def __init__(self, labels: Tensor, ids: Tensor | None, progress: float | None) -> None:
        known = {name: value for name, value in (("ids", ids), ("progress", progress)) if value is not None}
        for name, value in {"labels": labels, "trust": None, "known": None, "_former": None, **known}.items():
            object.__setattr__(self, name, value)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor | slice) -> "LoopBatch":
        return LoopBatch(self.labels[rows], self.ids[rows], self.progress)

    def __getattr__(self, name: str) -> NoReturn:
        if name == "ids":
            raise UsageError(
                "This method remembers each sample. Call it with ids=, their positions in the training set. For "
                "validation, call .eval() first."
            )
        if name == "progress":
            raise _needs("epochs")
        if name in ("inputs", "_redraw", "_perturb"):
            raise needs_engine("This method reads the inputs")
        raise AttributeError(name)


class AbsentNetwork(Network):
    """The caller keeps the network. A method may still ask for its width, and for a pass, which is replayed."""

    def __init__(self, context: "LoopContext") -> None:
        nn.Module.__init__(self)
        self._context, self.mean, self.std = context, torch.zeros(1), torch.ones(1)

    @property
    def width(self) -> int:  # type: ignore[override]
        return int(self._context.given("num_features"))

    @property
    def head(self) -> nn.Linear:  # type: ignore[override]
        return nn.Linear(self.width, self._context.num_classes, device="meta")

    def features(self, inputs: Tensor) -> NoReturn:
        raise needs_engine("This method runs the network itself")


@attrs.define(eq=False)
class LastPass:
    """Each sample's latest output in training. It stands in for a pass of the network."""

    logits: Tensor | None = state()
    features: Tensor | None = state()
    learns_features: bool = state(False)

    @torch.no_grad()
    def record(self, labels: Tensor, ids: Tensor, logits: Tensor, features: Tensor | None) -> None:
        if self.logits is None:
            self.logits = zero_logits(labels, logits.shape[1])
        self.logits[ids] = logits
        if features is not None:
            if self.features is None:
                self.features = features.new_zeros(len(labels), features.shape[1])
            self.features[ids], self.learns_features = features, features.requires_grad


class LoopContext(Context):
    has_validation = False
    optimiser = Optimiser()

    def __init__(self, **facts: Any) -> None:
        """`facts` are the keywords of `nlcore.loss`, with None for those that were left out."""
        self.facts, self.last_pass, self._warnings = facts, LastPass(), set[str]()
        self.device = torch.device("cpu")
        self.dynamics: Dynamics | None = None

    def given(self, keyword: str) -> Any:
        if self.facts[keyword] is None:
            raise _needs(keyword)
        return self.facts[keyword]

    def move_to(self, device: torch.device) -> None:
        self.device = device
        if self.facts["labels"] is not None:
            self.facts["labels"] = self.labels.to(device)
        if self.dynamics:
            self.dynamics.labels = self.labels

    labels = property(lambda self: self.given("labels"))
    epochs = property(lambda self: self.given("epochs"))
    batch_size = property(lambda self: self.given("batch_size"))
    num_classes = property(lambda self: self.given("num_classes"))
    classes = property(lambda self: tuple(map(str, range(self.num_classes))))

    @property
    def input_shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return _PICTURES if self.last_pass.learns_features else (self.given("num_features"),)

    def outputs(self, network: Network, ids: Tensor | None = None) -> Iterator[tuple[Batch, Output]]:
        """Before the first step, every class is as likely as any other, as for an untrained network."""
        last, classes = self.last_pass, self.num_classes
        ids = torch.arange(len(self.labels)) if ids is None else ids
        for chunk in row_chunks(len(ids), classes):
            some = ids[chunk].to(self.device)
            labels = torch.zeros_like(some) if self.facts["labels"] is None else self.labels[some]
            logits = (
                torch.zeros(len(some), classes, device=self.device)
                if last.logits is None
                else last.logits[some]
            )
            features = logits[:, :0] if last.features is None else last.features[some]
            yield Batch(features, labels, some), Output(logits, features)

    def running_logits(self) -> Tensor:
        assert self.dynamics, "Only an estimator that declares `uses_dynamics` has them."
        return self.dynamics.mean_logits(len(self.labels), self.num_classes)

    def cross_fit(self, features: Tensor, predictor: Predictor | str | None = None) -> Tensor:
        task = Task(inputs=features.cpu(), labels=self.labels.cpu(), num_classes=self.num_classes)
        # One seed, so that all processes agree.
        found = predict_out_of_fold(built_predictor(predictor or "predictor for cross_fit"), task, 0)
        return found.out_of_fold.logits.log_softmax(1).to(self.device)

    def new_network(self, outputs: int | None = None) -> NoReturn:
        raise needs_engine("This method has a network of its own")

    def _reads_the_data(self, *arguments: object) -> NoReturn:
        raise needs_engine("This method reads the data itself")

    panel = oracle_transition = oracle_noise_rate = _reads_the_data  # type: ignore[assignment]

    def validation_hits(self, networks: object) -> Tensor:
        return torch.zeros(0, dtype=torch.bool)

    def validation_accuracy(self, networks: object) -> None:
        return None

    def note(self, message: str) -> None:
        Observer().noted(message)

    def warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            Observer().warned(message)
