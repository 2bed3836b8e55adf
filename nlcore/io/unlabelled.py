"""`--unlabelled`: the samples whose label says that they have none."""

import attrs
import torch

from nlcore.api import (
    NO_LABEL,
    Data,
    Labels,
    UsageError,
    filled,
    given_labels,
    names_none,
    select,
    suggestion,
)

_NO_VALUE = ("", "none", "-1")
"""Values of the flag that the data need not have."""
_MAY_MEAN_NONE = (
    "n/a",
    "na",
    "nan",
    "null",
    "?",
    "-",
    "unlabelled",
    "unlabeled",
    "unsup",
    "skip",
    "skipped",
)


def with_unlabelled(data: Data, no_label: str | None, ask: bool) -> Data:
    """For a source that took the value for a class. With `ask`, an unexplained -1 is refused."""
    if no_label is None:
        return _questioned(data) if ask else data
    if kept := [name for name in data.classes if not names_none(name, no_label)]:
        data = data if len(kept) == len(data.classes) else _with_classes(data, kept)
    if data.unlabelled_rows is None and not data.answers and no_label.strip().lower() not in _NO_VALUE:
        raise UsageError(
            f"--unlabelled is '{no_label}', which no label is. {suggestion(no_label, data.classes)}"
        )
    return data


def _questioned(data: Data) -> Data:
    if names := [name for name in data.classes if name.strip().casefold() in _MAY_MEAN_NONE]:
        note = f"'{names[0]}' is taken for a class. If it means that there is no label, say so with --unlabelled."
        data = attrs.evolve(data, notes=[*data.notes, note])
    numbers = {name.removesuffix(".0") for name in data.classes}
    if not ({"-1", "0"} <= numbers and all(name.isdigit() for name in numbers - {"-1"})):
        return data
    question = (
        "Some labels are -1, and the others count from 0. If -1 means that a sample has no label, say "
        "--unlabelled -1. If it is a class, say --unlabelled none."
    )
    if numbers != {"-1", "0", "1"}:
        raise UsageError(question)
    # These three are as often negative, neutral and positive.
    return attrs.evolve(data, notes=[*data.notes, f"-1 is taken for a class. {question}"])


def _with_classes(data: Data, kept: list[str]) -> Data:
    classes = Labels(kept, str).classes() if all(name.lstrip("+-").isdigit() for name in kept) else kept
    places = torch.tensor(
        [*(classes.index(name) if name in kept else NO_LABEL for name in data.classes), NO_LABEL]
    )
    labels, rows = filled(places[given_labels(data)])
    clean, test = data.train.clean, data.test
    if test:
        tested = places[test.labels if test.clean is None else test.clean]
        test, known = attrs.evolve(test, labels=tested, clean=None), (tested != NO_LABEL).nonzero().squeeze(1)
        test = select(test, known) if len(known) else None
    train = attrs.evolve(data.train, labels=labels, clean=None if clean is None else filled(places[clean])[0])
    return attrs.evolve(
        data, train=train, classes=classes, test=test, unlabelled_rows=rows, confusions={}, superclasses=None
    )
