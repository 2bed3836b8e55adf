"""A user's program, written against the first release. It uses every public name, and must never be edited.

python program.py EMPTY_FOLDER
"""

import sys
from pathlib import Path

import attrs
import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import nlcore
import nlcore.testing
from nlcore import (
    Audit, Backbone, Batch, Comparison, Context, Data, DataSource, Epoch, Estimator, InputSpec, Learner,
    Network, Noise, NoiseModel, NoisyLabelClassifier, Optimiser, Output, Plan, Prediction, Registration,
    Result, Samples, Stage, Strategy, Table, Trainable, TrainingError, Transition, Unlabelled, UsageError,
    Utilizer, WarmUp, hookimpl, option, part, state, suggestion,
)  # fmt: skip

NL_API_VERSION = 1
PLANTED = torch.tensor([[0.8, 0.2, 0.0], [0.0, 0.7, 0.3], [0.1, 0.0, 0.9]])


@hookimpl
def nl_estimators():
    return [Registration("taught", "Counts a teacher's guesses", "program:Taught", aliases=("teacher",))]


@attrs.define
class Taught(Estimator):
    """Counts a teacher network's guesses against the labels."""

    paper = "None"
    frozen = True
    tolerance = 0.3
    length: float = option(1.0, "The teacher's share of the epochs.", attrs.validators.gt(0))
    teacher: Network = state()
    matrix: torch.Tensor = state()

    def setup(self):
        assert isinstance(self.context, Context)
        assert isinstance(self.learner, Learner)
        assert self.context.input_shape == (3,)
        self.teacher = self.context.new_network()

    def warm_up(self):
        return WarmUp(share=0.25, confidence_penalty=0.0)

    def stages_before(self):
        context = self.context
        stage = Stage(
            name="teacher",
            epochs=context.share_of_epochs(self.length),
            trains=[Trainable(self.teacher, Optimiser(algorithm="adam", lr=0.03, schedule="cosine"))],
            loss=lambda batch: cross_entropy(self.teacher(batch.view()).logits, batch.labels),
            start=lambda: context.reset(self.teacher),
            samples=lambda epoch: None,
            scored=[self.teacher],
            keep="last",
            finish=self.count,
        )
        return [stage]

    def count(self):
        guesses = self.context.predict(self.teacher).argmax(1)
        self.matrix = Transition.counted(guesses, self.context.labels, self.context.num_classes).matrix
        self.context.note(f"The teacher agrees on {self.context.validation_accuracy([self.teacher]):.0%}.")

    def transition(self, batch: Batch, output: Output):
        return Transition(self.matrix)


@attrs.define
class Blend(Utilizer):
    """The Forward loss, plus another utilizer's."""

    reads = "column"
    other: Utilizer = part("ce", "The other utilizer.")
    weight: float = state(0.0)

    def recipe(self):
        return {"train.lr": 0.03}

    def before_epoch(self, epoch: Epoch):
        self.weight = 0.1 * (1 - epoch.progress)

    def loss(self, logits, batch, transition):
        by_hand = -(logits.softmax(1) * transition.column(batch.labels)).sum(1).clamp_min(1e-9).log()
        forward = (by_hand - transition.log_likelihood(logits, batch.labels)).mean() / 2
        return forward + self.weight * self.other.loss(logits, batch, transition)


@attrs.define
class Halves(Strategy):
    """Two networks, each on half of every batch."""

    networks = 2

    def length(self, count, shape):
        return 0.25 if len(shape) == 1 else 1

    def loss(self, batch):
        halves = [batch[0::2], Batch(batch.inputs[1::2], batch.labels[1::2], batch.ids[1::2], batch.progress)]
        return sum(
            learner.loss(half, learner.network(half.inputs)[:])
            for learner, half in zip(self.learners, halves, strict=True)
        )


@attrs.define
class Planted(NoiseModel):
    """Draws labels from one T."""

    def corrupt(self, data):
        return Noise.drawn(PLANTED, data.train.labels)


@attrs.define
class Narrow(Backbone):
    """One small layer."""

    def input_spec(self, shape):
        return InputSpec(shape, mean=[0.0] * shape[0], std=[2.0] * shape[0])

    def build(self, shape):
        return nn.Sequential(nn.Linear(shape[0], 8), nn.Tanh())


@attrs.define
class Sheet(DataSource):
    """Three columns of a CSV."""

    argument = "path"
    path: Path | None = option(None, "The file.")

    def load(self):
        table = Table.read(self.path, ["label"])
        if not table.find("LABEL"):
            raise UsageError(f"{table.place(0)} has no label. {suggestion('label', table.names)}")
        inputs, labels = table.numbers(["a", "b", "c"]), [int(cell) for cell in table.text("label")]
        train = Samples(inputs[:600], labels[:600], ids=[f"s{row}" for row in range(600)])
        return Data(train, "xyz", test=Samples(inputs[600:], labels[600:]), columns=["a", "b", "c"])

    def unlabelled(self, shape, columns):
        return Unlabelled(Table.read(self.path).numbers(columns), notes=["All rows."])


def main(folder):
    labels = np.arange(750) % 3
    inputs = (6 * np.eye(3)[labels] + np.random.default_rng(0).normal(size=(750, 3))).astype(np.float32)
    lines = [",".join(map(str, (*row, label))) for row, label in zip(inputs, labels, strict=True)]
    (folder / "rows.csv").write_text("\n".join(["a,b,c,label", *lines]))
    source = Sheet(path=folder / "rows.csv")
    parts = {
        "data": source, "noise": Planted(), "estimator": Taught(), "utilizer": Blend(), "strategy": Halves(),
        "backbone": Narrow(),
    }  # fmt: skip
    flags = {"batch_size": 64, "precision": "fp32", "seed": 1, "set": {"validation.keep": "last"}}

    plan = nlcore.plan(**parts, **flags)
    assert isinstance(plan, Plan)
    assert plan.stages == (("warm-up", 2), ("teacher-a", 10), ("teacher-b", 10), ("train", 10))
    assert (plan.input_shape, plan.samples["test"]) == ((3,), 150)

    result = nlcore.run(**parts, **flags, out=folder / "run")
    assert isinstance(result, Result)
    assert result.test_accuracy > 0.95
    assert result.transition_error < 0.15
    assert nlcore.load(folder / "run", backbone=Narrow()).transition.equal(result.transition)
    assert nlcore.resume(folder / "run", **parts).record == result.record

    prediction = nlcore.predict(folder / "run", source, backbone=Narrow(), out=folder / "p.csv")
    assert isinstance(prediction, Prediction)
    assert prediction.labels[:3] == ("x", "y", "z")
    assert prediction.probabilities.shape == (750, 3)

    wrong = np.arange(750) % 25 == 0
    noisy = np.where(wrong, (labels + 1) % 3, labels)
    found = nlcore.audit(inputs, noisy, seed=0)
    assert isinstance(found, Audit)
    assert (found.flagged == wrong).mean() > 0.99
    assert (found.suggested_labels == labels).mean() > 0.99

    model = NoisyLabelClassifier(backbone=nn.Linear(3, 3), epochs=8, lr=0.03).fit(inputs, noisy)
    assert model.score(inputs, labels) > 0.95
    assert model.p_wrong_.shape == (750,)

    pairs = torch.utils.data.TensorDataset(torch.from_numpy(inputs), torch.from_numpy(labels))
    assert Data.from_datasets(pairs, classes="xyz").train.read(torch.arange(2)).shape == (2, 3)

    (folder / "b.toml").write_text('backbone = "linear"\nepochs = 1\nmethods = ["ce", "anchor + rent"]')
    comparison = nlcore.bench(folder / "b.toml", out=folder / "bench", seeds=1, data="digits")
    assert isinstance(comparison, Comparison)
    assert (comparison.done, comparison.failed, len(comparison.rows)) == (2, 0, 2)

    outcomes = list(nlcore.testing.check(Planted))
    assert all(isinstance(each, nlcore.testing.Outcome) and each.status == "passed" for each in outcomes)
    assert callable(nlcore.testing.contract(Planted))
    assert nl_estimators()[0].target == "program:Taught"
    assert issubclass(TrainingError, RuntimeError)
    try:
        nlcore.run(utilizer="rnet")
    except UsageError as error:
        return str(error)


if __name__ == "__main__":
    print(main(Path(sys.argv[1])))
