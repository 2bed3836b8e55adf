"""Checks of the data other than its labels."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar

import attrs
from torch import Tensor

from nlcore.api.input_kind import InputKind
from nlcore.api.plugin import Plugin


@attrs.frozen
class Finding:
    """A row of `findings.csv`."""

    row: int = attrs.field(converter=int)
    """The sample's, in the inspection."""
    kind: str
    """Such as `duplicate`, `leak`, `outlier` or `blank`."""
    score: float = attrs.field(converter=float)
    """From 0 to 1; the higher, the more it matters."""
    related: int | None = attrs.field(default=None, converter=attrs.converters.optional(int))
    """The row of the other sample, if it is about a pair."""


class Inspection(ABC):
    """All samples of an audit: those for training and validation, and then those for testing. nl implements it."""

    kind: InputKind
    labels: Tensor
    """(N,): as they were given, with -1 for none."""
    tested: Tensor
    """(N,): true for the test samples."""

    @property
    @abstractmethod
    def features(self) -> Tensor | None:
        """(N, D), on a scale where distance means something. None where a network learns the inputs itself.

        Beyond 2^26 values, they are only the main directions, and at least 64 of those."""

    @abstractmethod
    def stored(self) -> Iterator[Tensor]:
        """The inputs as their kind stores them, some rows at a time and in order."""

    @abstractmethod
    def neighbours(self, points: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(N, k) each: the rows of up to 16 nearest others, nearest first, and their distances.

        `points` are (N, D), and by default `features`. Among more than a few thousand, the search is approximate.
        """


@attrs.define
class Detector(Plugin):
    """Finds one sort of fault. An audit asks all that are installed."""

    kind: ClassVar[str] = "detector"

    def find(self, inspection: Inspection) -> Iterable[Finding]:
        """It gives nothing for inputs that it does not know."""
        raise NotImplementedError
