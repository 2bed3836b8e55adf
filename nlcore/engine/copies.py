"""Which training samples are copies, or otherwise belong together. Across folds they would vouch for each other."""

from collections.abc import Iterator
from functools import cached_property

import attrs
import torch
from torch import Tensor

from nlcore.api import FEATURES, Inspection, Samples, discover, groups_of, merged_groups, numbered
from nlcore.store import digests

_NOTABLY_FEWER = 0.75
_SEARCH = "search for copies"


@attrs.define(eq=False, slots=False)
class Copies:
    """Nothing is read until it is asked for."""

    inspection: Inspection
    _train: Samples
    _near: bool
    """Whether near copies count, and not only equal inputs."""

    @cached_property
    def _found(self) -> tuple[Tensor, Tensor | None]:
        with torch.random.fork_rng(devices=[]), torch.no_grad():  # a stream may augment at random
            torch.default_generator.manual_seed(0)
            if self._near and discover().has_default(_SEARCH):
                found: tuple[Tensor, Tensor | None] = discover().function(_SEARCH)(self.inspection)
                return found
            return numbered(key for stored in self.inspection.stored() for key in digests(stored)), None

    def numbers(self, rows: Tensor) -> Tensor:
        """For each of these rows, a number that its copies share."""
        return numbered(self._found[0][rows].tolist())

    def other_groups(self, rows: Tensor) -> Tensor | None:
        """The data's own groups, and those that the search found beyond copies."""
        groups = None
        for each in (self._train.groups, self._found[1]):
            if each is not None:
                groups = merged_groups(numbered(each[rows].tolist()), groups)
        return groups

    def notes(self) -> Iterator[str]:
        """Where the search has joined many samples that are not equal."""
        count, groups = len(self._train), self._found[1]
        if groups is not None and (distinct := len(groups[:count].unique())) < _NOTABLY_FEWER * count:
            yield (
                f"The {count:,} samples form {distinct:,} groups of near copies, each of which stays in one fold and "
                "split. If they are independent, --set validation.near_copies=false."
            )

    def groups(self, rows: Tensor, labels: Tensor) -> Tensor:
        """Groups of every sort, for these rows with these labels."""
        copied = self.numbers(rows)
        if self._train.kind.name == FEATURES and len(copied.unique()) < len(copied):
            # Such rows can be equal by chance.
            copied = groups_of(copied, labels, lambda places: self._train.read(rows[places]))[0]
        return merged_groups(copied, self.other_groups(rows))
