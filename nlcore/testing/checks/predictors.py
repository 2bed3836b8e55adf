"""What a predictor promises, and a member of an ensemble."""

from typing import NamedTuple

import attrs
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from nlcore.api import FittedModel, Folds, Member, OutOfFold, Task, UsageError, stratified_folds
from nlcore.engine import predict_out_of_fold
from nlcore.store.fitted_layout import require_storable
from nlcore.testing import planted
from nlcore.testing.checks.plugins import can_be_built
from nlcore.testing.promises import Unchecked, promise, require
from nlcore.testing.runs import is_refusal, unchecked
from nlcore.testing.trial import Trial

_SAMPLES, _WIDTH, _COPIES = 300, 100, 4
_LEAST_ACCURACY = 0.85
_MOST_BY_CHANCE = 0.55  # of three classes; a model that has seen these labels repeats far more


class _Answer(NamedTuple):
    logits: Tensor
    model: FittedModel | None


def _easy_task() -> Task:
    data = planted.blobs(_SAMPLES)
    assert data.test
    return Task(
        inputs=data.train.inputs,
        labels=data.train.labels,
        num_classes=planted.CLASSES,
        unlabelled=data.test.inputs,
    )


def _random_task(copies: int) -> Task:
    """Its labels can only be memorised. Each sample comes that many times."""
    generator, groups = torch.Generator().manual_seed(0), torch.arange(_SAMPLES) % (_SAMPLES // copies)
    inputs = torch.randn(_SAMPLES, _WIDTH, generator=generator)[groups]
    labels = groups % planted.CLASSES
    return Task(
        inputs=inputs, labels=labels, num_classes=planted.CLASSES, groups=groups, unlabelled=inputs + 1
    )


def _with_network(task: Task) -> Task:
    """Class means stand in for an audit's network, and their folds for training dynamics that memorise nothing."""

    def train_network(held_out: Tensor) -> OutOfFold:
        if not held_out.any():
            fold_of = stratified_folds(task.labels, 5, task.groups)
            folds = [train_network(fold_of == fold).logits for fold in fold_of.unique()]
            return OutOfFold(torch.cat(folds)[fold_of.argsort(stable=True).argsort()])
        classes = one_hot(task.labels[~held_out], task.num_classes).float()
        means = classes.T @ task.inputs[~held_out] / classes.sum(0).unsqueeze(1)
        return OutOfFold(-torch.cdist(task.inputs[held_out], means))

    return attrs.evolve(task, inputs=None, train_network=train_network)


def _of_member(member: Member, task: Task) -> _Answer:
    torch.default_generator.manual_seed(0)
    fold_of, targets = stratified_folds(task.labels, 5, task.groups), one_hot(task.labels).float()
    folds = Folds(
        inputs=task.inputs, features=task.inputs, targets=targets, fold_of=fold_of, unlabelled=task.unlabelled
    )
    if member.in_rounds:
        fit = member.fit_chains(folds, targets * folds.used.unsqueeze(2))
    else:
        fit = member.cross_validate(folds)
    if fit is None:
        raise Unchecked("It does not apply to the contract's data.")
    scores, model = fit
    return _Answer(scores[fold_of, torch.arange(len(fold_of))] if member.in_rounds else scores, model)


def _answer(trial: Trial, task: Task) -> _Answer:
    plugin = trial.declared()
    if isinstance(plugin, Member):
        return _of_member(plugin, task)
    try:
        found = predict_out_of_fold(
            plugin, _with_network(task) if plugin.trains_networks else task, 0
        ).out_of_fold
    except UsageError as error:
        if is_refusal(error):
            raise unchecked(error) from None
        raise
    return _Answer(found.logits, found.model)


def _on_easy_classes(trial: Trial) -> _Answer:
    return _answer(trial, _easy_task())


def _share_right(logits: Tensor, labels: Tensor) -> float:
    return float((logits.argmax(1) == labels).float().mean())


@promise(after=can_be_built)
def scores_every_sample(trial: Trial) -> None:
    logits = trial.shared(_on_easy_classes).logits
    require(
        logits.shape == (_SAMPLES, planted.CLASSES) and logits.isfinite().all(),
        "Give a finite score for each sample and class.",
    )


@promise(after=scores_every_sample)
def learns_easy_classes(trial: Trial) -> None:
    (logits, model), data = trial.shared(_on_easy_classes), planted.blobs(_SAMPLES)
    assert data.test
    assert data.train.clean is not None
    shares = {"out-of-fold predictions get": _share_right(logits, data.train.clean)}
    if model:
        shares["model gets"] = _share_right(model(data.test.inputs), data.test.labels)
    for name, share in shares.items():
        require(share >= _LEAST_ACCURACY, f"Its {name} {share:.0%} of three well-separated classes right.")


@promise(after=scores_every_sample)
def seed_repeats(trial: Trial) -> None:
    require(
        trial.shared(_on_easy_classes).logits.equal(_on_easy_classes(trial).logits),
        "The same seed gives other scores. Draw only from torch's global generator, or fix `random_state`.",
    )


@promise(after=scores_every_sample)
def leaves_inputs_untouched(trial: Trial) -> None:
    used, fresh = _easy_task(), _easy_task()
    _answer(trial, used)
    require(
        all(
            getattr(used, name).equal(getattr(fresh, name))
            for name in ("inputs", "labels", "groups", "unlabelled")
        ),
        "It writes to its inputs or labels, which others share. Work on a clone.",
    )


@promise(after=scores_every_sample)
def is_out_of_fold(trial: Trial) -> None:
    task = _random_task(copies=1)
    share = _share_right(_answer(trial, task).logits, task.labels)
    require(
        share <= _MOST_BY_CHANCE,
        f"It repeats {share:.0%} of labels that are random. Predict each sample by a model that did not train on it.",
    )


@promise(after=is_out_of_fold)
def keeps_groups_together(trial: Trial) -> None:
    task = _random_task(_COPIES)
    share = _share_right(_answer(trial, task).logits, task.labels)
    require(
        share <= _MOST_BY_CHANCE,
        f"It repeats {share:.0%} of the random labels of copies. Use the given folds, or keep each of `groups` in one.",
    )


@promise(after=scores_every_sample)
def model_survives_a_save(trial: Trial) -> None:
    model, inputs = trial.shared(_on_easy_classes).model, _easy_task().unlabelled
    if model:
        require_storable(model, inputs)


CHECKS = (
    scores_every_sample,
    learns_easy_classes,
    seed_repeats,
    leaves_inputs_untouched,
    is_out_of_fold,
    keeps_groups_together,
    model_survives_a_save,
)
