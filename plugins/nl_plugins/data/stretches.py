"""Where in time, or at which source, a model of the other columns disagrees with the labels unusually often."""

from itertools import permutations

import attrs
import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.witness import Mask, Witness

Values = NDArray[np.floating]

_STANDARD_ERRORS = 5  # high, as about a thousand stretches are tried
_TIMES_AS_OFTEN = 1.5  # among many rows, a smaller rise is significant and harmless
_FEWEST_DISAGREEMENTS = 8  # below which the normal approximation fails
_BINS, _MOST_STRETCHES, _FEWEST_FOR_A_RULE = 40, 3, 30
_YEAR = 365
_LONG_START = 1 / 3  # of the rows; without the date, so many would keep a model from following the later rule


@attrs.frozen
class Excess:
    """How often the model disagrees with some rows' labels, and with the others'."""

    inside: float
    outside: float
    standard_errors: float
    count: int

    @classmethod
    def of(cls, disagrees: Mask, chosen: Mask) -> "Excess":
        count, others = int(chosen.sum()), int((~chosen).sum())
        if not (count and others and disagrees.var()):
            return cls(0, 0, 0, count)
        inside, outside = float(disagrees[chosen].mean()), float(disagrees[~chosen].mean())
        return cls(
            inside, outside, (inside - outside) / (disagrees.var() * (1 / count + 1 / others)) ** 0.5, count
        )

    @property
    def stands_out(self) -> bool:
        return (
            self.standard_errors > _STANDARD_ERRORS
            and self.inside > _TIMES_AS_OFTEN * self.outside
            and self.inside * self.count >= _FEWEST_DISAGREEMENTS
        )

    def would_show_in(self, rows: int) -> bool:
        """Whether so many rows at the inside's rate would hardly pass for ones at the outside's."""
        return bool(
            (self.inside - self.outside) * rows > 2 * (self.inside * (1 - self.outside) * rows) ** 0.5
        )


@attrs.frozen
class Stretch:
    first: float
    last: float
    excess: Excess

    def holds(self, times: Values) -> Mask:
        return (times >= self.first) & (times <= self.last)


def worst_stretch(times: Values, disagrees: Mask) -> Stretch | None:
    """A scan over coarse bins finds the two rates. The ends are then those of the likeliest run under these rates."""
    edges = np.unique(np.quantile(times, np.linspace(0, 1, _BINS + 1), method="lower"))
    spans = (
        (times >= first) & (times <= last) for start, first in enumerate(edges) for last in edges[start:]
    )
    coarse = max((Excess.of(disagrees, span) for span in spans), key=lambda each: each.standard_errors)
    if not coarse.stands_out:
        return None
    moments, places = np.unique(times, return_inverse=True)
    gains = np.bincount(places, disagrees - (coarse.inside + coarse.outside) / 2)
    totals = np.concatenate([[0], gains.cumsum()])
    end = int((totals - np.minimum.accumulate(totals)).argmax())
    first, last = float(moments[totals[:end].argmin()]), float(moments[end - 1])
    excess = Excess.of(disagrees, (times >= first) & (times <= last))
    return Stretch(first, last, excess) if excess.stands_out else None


@attrs.frozen
class History:
    """How the labels went over time."""

    faults: list[Stretch]
    change: float | None
    """The time from which a new rule holds."""

    @classmethod
    def of(cls, times: Values, witness: Witness) -> "History":
        """`times` have NaN for a blank."""
        rest, faults, changes = ~np.isnan(times), list[Stretch](), list[float]()
        for _ in range(_MOST_STRETCHES):
            if not (stretch := worst_stretch(times[rest], witness.disagrees[rest])):
                break
            inside, after = rest & stretch.holds(times), rest & (times > stretch.last)
            lasts = not stretch.excess.would_show_in(int(after.sum()))
            opens = not stretch.excess.would_show_in(int((rest & (times < stretch.first)).sum()))
            if lasts and _follows_a_rule(witness, inside, stretch.excess):
                changes.append(stretch.first)
            elif opens and inside.mean() > _LONG_START and after.any():
                changes.append(float(times[after].min()))
            else:
                faults.append(stretch)
            rest &= ~inside
        return cls(faults, max(changes, default=None))

    @property
    def recurs_yearly(self) -> bool:
        """For times in days: whether a stretch mostly falls on another a year later."""
        return any(
            2 * (min(one.last + _YEAR, other.last) - max(one.first + _YEAR, other.first))
            > min(one.last - one.first, other.last - other.first)
            for one, other in permutations(self.faults, 2)
        )


def _follows_a_rule(witness: Witness, inside: Mask, excess: Excess) -> bool:
    """Whether these rows' labels can be learned by themselves. Careless ones cannot, and a few show no rule."""
    if inside.sum() < _FEWEST_FOR_A_RULE or len(np.unique(witness.labels[inside])) < 2:
        return False
    return bool(witness.of_rows(inside).disagrees.mean() < (excess.inside + excess.outside) / 2)
