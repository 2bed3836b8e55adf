"""What a data source promises."""

import pickle
from collections import Counter

import torch
from torch import Tensor

from nlcore.api import Data, Samples, UsageError
from nlcore.engine import spread
from nlcore.testing.checks.plugins import can_be_built
from nlcore.testing.promises import Violation, promise, require
from nlcore.testing.runs import is_refusal, unchecked
from nlcore.testing.trial import Trial

_INPUTS_READ = 64


def _load(trial: Trial) -> Data:
    torch.default_generator.manual_seed(0)
    try:
        data: Data = trial.declared().load()
    except UsageError as error:
        if trial.options or not is_refusal(error):  # it was told where its files are
            raise Violation(str(error)) from None
        raise unchecked(error) from None
    return data


def _splits(data: Data) -> list[Samples]:
    return [data.train, data.test] if data.test else [data.train]


def _some_inputs(samples: Samples) -> Tensor:
    return samples.read(spread(len(samples), _INPUTS_READ))


@promise(after=can_be_built)
def loads(trial: Trial) -> None:
    data = trial.shared(_load)
    require(
        isinstance(data, Data), "load must return an nlcore.Data: Data(Samples(inputs, labels), classes)."
    )


@promise(after=loads)
def inputs_can_be_read(trial: Trial) -> None:
    for samples in _splits(trial.shared(_load)):
        try:
            _some_inputs(samples)
            if not isinstance(samples.inputs, Tensor):
                pickle.loads(pickle.dumps(samples.inputs))[0]
        except Exception as error:
            raise Violation(
                f"Its inputs cannot be read in a worker process ({type(error).__name__}: {error}). Give all "
                "items of a stream one shape, and have it hold paths, not open files or lambdas."
            ) from None


@promise(after=inputs_can_be_read)
def loading_repeats(trial: Trial) -> None:
    def facts(data: Data) -> list[object]:
        rows = None if data.validation_rows is None else data.validation_rows.tolist()
        splits = [
            (list(s.ids or ()), s.labels.tolist(), _some_inputs(s).numpy().tobytes()) for s in _splits(data)
        ]
        return [data.classes, rows, splits]

    require(
        facts(trial.shared(_load)) == facts(_load(trial)),
        "A second load gives other samples, or another order, so no run could be resumed. Sort what you list, "
        "and draw only from torch's global generator.",
    )


@promise(after=loads)
def ids_are_unique(trial: Trial) -> None:
    for samples in _splits(trial.shared(_load)):
        for name, count in Counter(samples.ids or ()).most_common(1):
            require(count == 1, f"{count} samples have the id '{name}'. Give each its own, or give no ids.")


@promise(after=loads)
def facts_fit_the_data(trial: Trial) -> None:
    data = trial.shared(_load)
    classes, rows = range(len(data.classes)), data.validation_rows
    require(
        all(source in classes and target in classes for source, target in data.confusions.items()),
        "Data.confusions names a class that does not exist. Map positions in Data.classes to positions.",
    )
    require(
        data.superclasses is None or len(data.superclasses) == len(classes),
        "Data.superclasses has the wrong length. Give one group for each class.",
    )
    require(
        rows is None or (((rows >= 0) & (rows < len(data.train))).all() and len(rows.unique()) == len(rows)),
        "Data.validation_rows repeats a row or names one that does not exist. Give distinct rows of train.",
    )


CHECKS = (loads, inputs_can_be_read, loading_repeats, ids_are_unique, facts_fit_the_data)
