"""Plugins that each break one promise. They live in a module that worker processes can import."""

import itertools
import os
import random
from typing import ClassVar

import attrs
import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from nlcore import (
    Backbone,
    Data,
    DataSource,
    Detector,
    Estimator,
    Finding,
    FittedModel,
    Noise,
    NoiseModel,
    OutOfFold,
    Predictor,
    Samples,
    Stage,
    Strategy,
    Trainable,
    Transition,
    Utilizer,
    option,
    state,
)
from nlcore.testing.planted import PLANTED

CAUGHT = []
"""Each faulty class, the check that must fail, and words that its message must have."""


def faulty(check, words):
    def register(cls):
        cls.__doc__ = cls.__doc__ or "Faulty on purpose."
        cls = attrs.define(cls)
        CAUGHT.append((cls, check, words))
        return cls

    return register


@attrs.define
class Plain(Utilizer):
    """Cross-entropy."""

    reads = "nothing"

    def loss(self, logits, batch, transition):
        return cross_entropy(logits, batch.labels)


@attrs.define
class Corrected(Utilizer):
    """The Forward loss."""

    def loss(self, logits, batch, transition):
        return -transition.log_likelihood(logits, batch.labels).mean()


@attrs.define
class Known(Estimator):
    """The planted T."""

    def transition(self, batch, output):
        return Transition(PLANTED.clone())


# Any kind


class NotAttrs(Plain):
    pass


CAUGHT.append((NotAttrs, "can_be_built", "@attrs.define"))


@attrs.define(slots=False)
class Unslotted(Plain):
    weight: float = option(1.0, "Lost in a copy.")


CAUGHT.append((Unslotted, "can_be_built", "slots=False"))


@faulty("can_be_built", "weight has no default")
class NoDefault(Plain):
    weight: float


@attrs.define
class NoManual(Plain):
    pass


CAUGHT.append((NoManual, "is_documented", "docstring"))


@faulty("is_documented", "weight has no help")
class NoHelp(Plain):
    weight: float = 1.0


@faulty("published_form_can_be_built", "Did you mean")
class MisspeltAsPublished(Plain):
    weight: float = option(1.0, "A weight.")

    def published(self):
        return {"wieght": 2.0}


@faulty("options_survive_the_config", "or a tuple of one")
class ListOption(Plain):
    weights: list[float] = option(attrs.Factory(lambda: [1.0]), "Weights.")


# Any method


@faulty("trains", "mean over the batch")
class Unreduced(Plain):
    def loss(self, logits, batch, transition):
        return cross_entropy(logits, batch.labels, reduction="none")


@faulty("trains", "ZeroDivisionError in setup (faulty.py")
class Crashes(Plain):
    def setup(self):
        return 1 / 0


@faulty("trains", "cannot be saved")
class ArrayState(Plain):
    counts: object = state()

    def setup(self):
        self.counts = np.zeros(3)


@faulty("trains", "nlcore.state()")
class UndeclaredModule(Plain):
    def trains(self):
        return [Trainable(nn.Linear(1, 1))]


@faulty("leaves_inputs_untouched", "batch.labels")
class Relabels(Plain):
    def loss(self, logits, batch, transition):
        batch.labels[0] = logits[0].argmax()
        return cross_entropy(logits, batch.labels)


@faulty("leaves_inputs_untouched", "context.labels")
class RelabelsForGood(Plain):
    def before_epoch(self, epoch):
        self.context.labels[:10] = 0


@faulty("leaves_inputs_untouched", "writes to T")
class SmoothsInPlace(Corrected):
    def loss(self, logits, batch, transition):
        transition.matrix.clamp_(min=0.01)
        return Corrected.loss(self, logits, batch, transition)


@faulty("gradients_are_finite_at_extreme_logits", "log_softmax")
class LogOfSoftmax(Plain):
    def loss(self, logits, batch, transition):
        return -logits.softmax(1).gather(1, batch.labels[:, None]).log().mean()


@faulty("gradients_are_finite_at_extreme_logits", "a power")
class RootOfZero(Plain):
    """The loss is finite, and only its gradient is not."""

    def loss(self, logits, batch, transition):
        return -logits.softmax(1).gather(1, batch.labels[:, None]).sqrt().mean()


@faulty("seed_repeats", "torch's global generator")
class OwnRandomness(Plain):
    def loss(self, logits, batch, transition):
        return random.random() * cross_entropy(logits, batch.labels)


@faulty("ignores_clean_labels", "oracle_transition")
class Peeks(Plain):
    def loss(self, logits, batch, transition):
        splits = self.context._splits
        return cross_entropy(logits, splits.truth.clean[splits.train_rows[batch.ids]])


@faulty("resumes_exactly", "epoch 2 of the stage 'train'")
class UnsavedCounter(Plain):
    steps: int = attrs.field(init=False, default=0)

    def loss(self, logits, batch, transition):
        self.steps += 1
        return cross_entropy(logits, batch.labels) / self.steps


@faulty("resumes_exactly", "the stage 'polish'")
class UnsavedInItsOwnStage(Plain):
    weight: float = attrs.field(init=False, default=1.0)

    def stages_after(self):
        network = self.learner.network
        stage = Stage(
            name="polish",
            epochs=2,
            trains=[Trainable(network)],
            start=lambda: setattr(self, "weight", 2.0),
            loss=lambda batch: self.weight * cross_entropy(network(batch.inputs).logits, batch.labels),
        )
        return [stage]


@faulty("two_processes_match_one", "the rank")
class ReadsItsRank(Plain):
    def loss(self, logits, batch, transition):
        return (1 + int(os.environ.get("RANK", 0))) * cross_entropy(logits, batch.labels)


@attrs.define
class DiesOnTheSecondProcess(Plain):
    """Leaves the first one waiting."""

    def before_epoch(self, epoch):
        if os.environ.get("RANK") == "1":
            os._exit(1)


@faulty("learns_easy_classes", "sign")
class Ascends(Plain):
    def loss(self, logits, batch, transition):
        return logits.softmax(1).gather(1, batch.labels[:, None]).mean()


# Estimators


@faulty("rows_sum_to_one", "transpose it")
class ColumnsSumToOne(Estimator):
    def transition(self, batch, output):
        return Transition(PLANTED.T)


@faulty("per_sample_is_true", "Change per_sample")
class SecretlyPerSample(Estimator):
    def transition(self, batch, output):
        return Transition(PLANTED.repeat(len(batch), 1, 1))


@faulty("frozen_is_true", "T changes")
class Drifts(Estimator):
    frozen = True
    progress: float = state(0.0)

    def before_epoch(self, epoch):
        self.progress = epoch.progress

    def transition(self, batch, output):
        return Transition(torch.eye(3).lerp(PLANTED, self.progress))


@faulty("frozen_is_true", "has a regulariser")
class FrozenWithPenalty(Known):
    frozen = True

    def regulariser(self, batch, output, transition):
        return output.logits.square().mean()


@faulty("recovers_planted_t", "above its tolerance")
class Identity(Estimator):
    def transition(self, batch, output):
        return Transition(torch.eye(3))


@faulty("t_is_not_transposed", "Rows must be clean classes")
class TransposedAndNormalised(Estimator):
    tolerance = 2.0

    def transition(self, batch, output):
        return Transition(PLANTED.T / PLANTED.T.sum(1, keepdim=True))


@faulty("recovers_planted_t", "Rows must be clean classes")
class TransposedAndStrict(TransposedAndNormalised):
    tolerance = 0.01


@faulty("finds_the_asymmetry", "less than half")
class Timid(Estimator):
    tolerance = 2.0

    def transition(self, batch, output):
        return Transition(torch.eye(3).lerp(PLANTED, 0.3))


@faulty("beats_the_identity", "no tolerance admits it")
class Exaggerates(Estimator):
    tolerance = 2.0

    def transition(self, batch, output):
        return Transition(torch.eye(3).lerp(PLANTED, 2.1))


@faulty("beats_the_best_constant_t", "rows vary by 0.00")
class VariesInNameAlone(Estimator):
    per_sample = True

    def transition(self, batch, output):
        return Transition(torch.eye(3).lerp(torch.eye(3).roll(1, 1), 0.2).repeat(len(batch), 1, 1))


@faulty("trains_on_images", "regulariser")
class TakesInputsForFeatures(Known):
    def regulariser(self, batch, output, transition):
        return (batch.inputs @ torch.ones(batch.inputs.shape[1])).mean()


# Utilizers and strategies


@faulty("reads_is_true", 'Declare reads = "column" or "matrix"')
class ReadsUndeclared(Corrected):
    reads = "nothing"


@faulty("reads_is_true", 'Declare reads = "matrix"')
class ReadsRows(Utilizer):
    reads = "column"

    def loss(self, logits, batch, transition):
        return cross_entropy(logits, transition.row(batch.labels))


@faulty("t_affects_training", 'reads = "nothing"')
class IgnoresT(Plain):
    reads = "matrix"


@faulty("takes_per_sample_t", "(B, K, K)")
class MultipliesByT(Utilizer):
    def loss(self, logits, batch, transition):
        return cross_entropy((logits.softmax(1).mm(transition.matrix) + 1e-8).log(), batch.labels)


@faulty("live_loss_reaches_t", "transition.fit")
class DetachedWhenLive(Corrected):
    def live_loss(self, logits, batch, transition):
        return self.loss(logits, batch, transition.detach())


@faulty("takes_one_sample", "batch of one is nan")
class NeedsTwo(Plain):
    def loss(self, logits, batch, transition):
        losses = cross_entropy(logits, batch.labels, reduction="none")
        return losses.mean() + (losses - losses.mean()).square().sum() / (len(losses) - 1)


@faulty("works_in_a_plain_loop", "may be None")
class CountsOnValidation(Plain):
    def before_epoch(self, epoch):
        self.context.log("error", 1 - self.context.validation_accuracy([self.learner.network]))


@faulty("t_affects_training", 'utilizer = "unused"')
class BypassesItsUtilizer(Strategy):
    utilizer = "optional"

    def loss(self, batch):
        return cross_entropy(self.learners[0].network(batch.inputs).logits, batch.labels)


# Noise


@faulty("gives_a_label_for_each_sample", "position in data.classes")
class OutOfRange(NoiseModel):
    def corrupt(self, data):
        return Noise(data.train.labels + 1)


@faulty("leaves_inputs_untouched", "data.train.labels")
class CorruptsInPlace(NoiseModel):
    def corrupt(self, data):
        data.train.labels[:100] = 0
        return Noise(data.train.labels)


@faulty("seed_repeats", "not from numpy")
class NumpyNoise(NoiseModel):
    def corrupt(self, data):
        return Noise(torch.from_numpy(np.random.default_rng().permutation(data.train.labels.numpy())))


@faulty("rows_sum_to_one", "Divide each row")
class Unnormalised(NoiseModel):
    def corrupt(self, data):
        return Noise.drawn(2 * PLANTED, data.train.labels)


@faulty("labels_follow_the_truth", "Noise.drawn")
class TellsAnotherT(NoiseModel):
    def corrupt(self, data):
        return Noise(Noise.drawn(PLANTED, data.train.labels).labels, PLANTED.flip(0, 1))


@faulty("rate_is_true", "give that, or None")
class CountsRedraws(NoiseModel):
    def corrupt(self, data):
        return Noise(torch.randint_like(data.train.labels, 3), rate=1.0)


# Backbones


class Applies(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(inputs.flatten(1))


@faulty("gives_features_or_refuses", "Pool or flatten")
class Unpooled(Backbone):
    def build(self, shape):
        return nn.Identity()


@faulty("gives_features_or_refuses", "raise UsageError in input_spec")
class AssumesImages(Backbone):
    def build(self, shape):
        return nn.Sequential(nn.Conv2d(shape[0], 2, 3), nn.Flatten())


@faulty("samples_do_not_mix", "self.training")
class CentresTheBatch(Backbone):
    def build(self, shape):
        return Applies(lambda inputs: inputs - inputs.mean(0))


@faulty("trains", "inplace")
class BreaksAutograd(Backbone):
    def build(self, shape):
        return nn.Sequential(nn.Flatten(), nn.Linear(np.prod(shape), 4), nn.Tanh(), nn.ReLU(inplace=True))


@faulty("seed_repeats", "torch's global generator")
class OwnWeights(Backbone):
    def build(self, shape):
        scale = random.random()
        return Applies(lambda inputs: scale * inputs)


@faulty("state_survives_a_save", "register_buffer")
class UnregisteredTensor(Backbone):
    def build(self, shape):
        projection = torch.randn(np.prod(shape), 4)
        return Applies(lambda inputs: inputs @ projection)


# Data sources

ROWS = Samples(torch.eye(4), [0, 1, 0, 1])


@faulty("loads", "nlcore.Data")
class ReturnsArrays(DataSource):
    def load(self):
        return ROWS.inputs, ROWS.labels


@faulty("loads", "4 inputs but 2 labels")
class UnequalLengths(DataSource):
    def load(self):
        return Data(Samples(ROWS.inputs, [0, 1]), "ab")


class Closure:
    def __init__(self):
        self.read = lambda row: ROWS.inputs[row]

    def __len__(self):
        return len(ROWS)

    def __getitem__(self, row):
        return self.read(row)


@faulty("inputs_can_be_read", "not open files or lambdas")
class StreamsThroughALambda(DataSource):
    def load(self):
        return Data(Samples(Closure(), ROWS.labels), "ab")


@faulty("loading_repeats", "Sort what you list")
class ChangingOrder(DataSource):
    loads: ClassVar = itertools.count()

    def load(self):
        return Data(Samples(ROWS.inputs.roll(next(self.loads), 0), ROWS.labels), "ab")


@faulty("ids_are_unique", "2 samples have the id 'x'")
class RepeatsAnId(DataSource):
    def load(self):
        return Data(attrs.evolve(ROWS, ids=["x", "y", "x", "z"]), "ab")


@faulty("facts_fit_the_data", "confusions")
class ConfusesNames(DataSource):
    def load(self):
        return Data(ROWS, "ab", confusions={"a": "b"})


@faulty("takes_any_data", "images without features")
class NeedsFeatures(Detector):
    def find(self, inspection):
        return [Finding(inspection.features.norm(dim=1).argmax(), "far", 1)]


@faulty("findings_are_valid", "from 0 to 1")
class ScoresInPercent(Detector):
    def find(self, inspection):
        return [Finding(0, "odd", 80)]


@faulty("seed_repeats", "other findings")
class DrawsFromPython(Detector):
    def find(self, inspection):
        return [Finding(0, "odd", random.random())]


@faulty("leaves_inputs_untouched", "Work on a clone")
class ClearsTheLabels(Detector):
    def find(self, inspection):
        inspection.labels.zero_()
        return []


@faulty("spares_clean_data", "stands out from chance")
class FindsEveryTenth(Detector):
    def find(self, inspection):
        return [Finding(row, "odd", 1) for row in range(0, len(inspection.labels), 10)]


class Nearest(FittedModel):
    def forward(self, features):
        return 5 * self.classes[torch.cdist(features, self.points).argmin(1)]


class Means(FittedModel):
    def forward(self, features):
        return -torch.cdist(features, self.means)


def nearest(features, labels):
    return Nearest(points=features, classes=torch.eye(3)[labels])


def means(features, labels):
    return torch.stack([features[labels == label].mean(0) for label in range(3)])


@faulty("scores_every_sample", "N x K")
class GivesOneColumn(Predictor):
    def predict(self, task):
        return OutOfFold(torch.zeros(len(task.labels), 1))


@faulty("learns_easy_classes", "well-separated")
class SwapsItsModelsClasses(Predictor):
    def fit(self, features, labels, num_classes):
        return Means(means=means(features, labels))

    def predict(self, task):
        return attrs.evolve(Predictor.predict(self, task), model=self.fit(task.inputs, 2 - task.labels, 3))


@faulty("seed_repeats", "other scores")
class JittersByPython(Predictor):
    def fit(self, features, labels, num_classes):
        return Means(means=means(features, labels) + random.random())


@faulty("leaves_inputs_untouched", "Work on a clone")
class CentresInPlace(Predictor):
    def predict(self, task):
        task.inputs.sub_(1)
        return OutOfFold(Means(means=means(task.inputs, task.labels))(task.inputs))


@faulty("is_out_of_fold", "did not train on it")
class PredictsWhatItSaw(Predictor):
    def predict(self, task):
        return OutOfFold(nearest(task.inputs, task.labels)(task.inputs))


@faulty("keeps_groups_together", "copies")
class IgnoresGroups(Predictor):
    def fit(self, features, labels, num_classes):
        return nearest(features, labels)

    def predict(self, task):
        return Predictor.predict(self, attrs.evolve(task, groups=torch.arange(len(task.labels))))


class Scaled(Means):
    factor = 1

    def forward(self, features):
        return self.factor * super().forward(features)


@faulty("model_survives_a_save", "its constructor")
class SetsAnAttributeLater(Predictor):
    def fit(self, features, labels, num_classes):
        model = Scaled(means=means(features, labels))
        model.factor = 3
        return model
