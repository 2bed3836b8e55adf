from collections.abc import Sequence
from typing import Literal

import attrs
import torch
from attrs.validators import ge, le

from nlcore import Data, Noise, NoiseModel, UsageError, option, suggestion


@attrs.define
class Asymmetric(NoiseModel):
    """A class that has a look-alike moves to it with chance r; the other classes keep their labels.

    The digit sets, Fashion-MNIST and CIFAR-10 bring a map of look-alikes. In CIFAR-100 they are the other
    classes of the real superclass, where Patrini et al.'s code takes five consecutive class numbers.
    A class with several look-alikes shares r evenly among them.
    """

    paper = "Patrini et al., CVPR 2017"
    argument = "rate"

    rate: float = option(0.2, "The share of labels that change, in the classes that do.", ge(0), le(1))
    pairs: tuple[str, ...] = option((), "Your own map, by class name, as in cat:dog,dog:cat.")
    within: Literal["uniform", "cyclic"] = option(
        "uniform", "Where a label goes within its superclass: to any other class, or to the next."
    )

    def corrupt(self, data: Data) -> Noise:
        matrix = torch.zeros(len(data.classes), len(data.classes))
        for source, target in self._moves(data):
            matrix[source, target] = 1
        matrix *= self.rate / matrix.sum(1, keepdim=True).clamp_min(1)
        return Noise.drawn(matrix + (1 - matrix.sum(1)).clamp_min(0).diag(), data.train.labels)

    def _moves(self, data: Data) -> list[tuple[int, int]]:
        if data.superclasses is not None and not self.pairs and not data.confusions:
            return self._moves_within(data.superclasses)
        if self.within != "uniform":
            raise UsageError(
                "asymmetric.within applies to superclasses, as in cifar100, and this run does not use any. "
                "Leave it out."
            )
        if self.pairs:
            return [_positions(pair, data.classes) for pair in self.pairs]
        if not data.confusions:
            raise UsageError(
                "Asymmetric noise needs to know which class is mistaken for which, and this data does not say. "
                f"Give a map, as in --set asymmetric.pairs={data.classes[0]}:{data.classes[1]}, or use pairflip."
            )
        return list(data.confusions.items())

    def _moves_within(self, superclasses: Sequence[int]) -> list[tuple[int, int]]:
        moves = []
        for source, group in enumerate(superclasses):
            members = [index for index, other in enumerate(superclasses) if other == group]
            place = members.index(source)
            others = members[place + 1 :] + members[:place]
            moves += [(source, target) for target in (others[:1] if self.within == "cyclic" else others)]
        return moves


def _positions(pair: str, classes: Sequence[str]) -> tuple[int, int]:
    # A class name may itself hold a colon.
    readings = [(pair[:at].strip(), pair[at + 1 :].strip()) for at, sign in enumerate(pair) if sign == ":"]
    if not readings:
        raise UsageError(
            f"asymmetric.pairs has '{pair}'. Write each pair as FROM:TO, with commas between pairs."
        )
    source, target = max(readings, key=lambda names: sum(name in classes for name in names))
    for name in (source, target):
        if name not in classes:
            raise UsageError(
                f"asymmetric.pairs names '{name}', which is no class. {suggestion(name, classes)}"
            )
    if source == target:
        raise UsageError(f"asymmetric.pairs sends '{source}' to itself. Name another class, or leave it out.")
    return classes.index(source), classes.index(target)
