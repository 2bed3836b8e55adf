"""New rows have only some of a model's classes, in an order of their own."""

from collections.abc import Sequence

import attrs
import torch
from torch import Tensor

from nlcore.api import Data, UsageError, suggestion
from nlcore.io.relabel import Names


def positions_among(classes: Sequence[str], names: Sequence[str]) -> Tensor:
    known = Names(classes)
    positions = {name: known.find(name) for name in dict.fromkeys(names)}
    if strange := [name for name, position in positions.items() if position is None]:
        raise UsageError(
            f"The label '{strange[0]}' is no class of the model. Correct it, or train a model that knows it. "
            + suggestion(strange[0], classes)
        )
    return torch.tensor([positions[name] for name in names])


def with_classes(data: Data, classes: Sequence[str]) -> Data:
    places = positions_among(classes, data.classes)
    train, test = (
        each
        and attrs.evolve(
            each, labels=places[each.labels], clean=None if each.clean is None else places[each.clean]
        )
        for each in (data.train, data.test)
    )
    answers = data.answers and attrs.evolve(data.answers, labels=places[data.answers.labels])
    return attrs.evolve(data, train=train, test=test, classes=classes, answers=answers)  # type: ignore[arg-type]
