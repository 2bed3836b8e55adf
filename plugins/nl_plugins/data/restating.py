"""Columns from which the label can be read off, whole or as the indicator of one class."""

import attrs
import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.witness import Labels, Mask, Witness, skill

_NEARLY_ALL = 0.8
_FEWEST_FILLED = 0.2  # of the rows
_FEWEST_MISTAKES = 5


@attrs.frozen(eq=False)
class Restatement:
    filled: Mask
    """The rows where the column is not blank."""
    restated: Mask
    """Those where it says what the label does."""
    values: int
    of_class: int | None
    """The one class that it indicates, if it tells no more than that."""

    @classmethod
    def find(cls, values: NDArray[np.floating], labels: Labels) -> "Restatement | None":
        """`values` are few, with NaN for a blank."""
        filled = ~np.isnan(values)
        distinct, codes = np.unique(values[filled], return_inverse=True)
        if filled.mean() < _FEWEST_FILLED or len(distinct) < 2:
            return None
        given, candidates = labels[filled], list[int | None]([None])
        if len(distinct) == 2:
            candidates.append(int(np.bincount(given[codes == np.bincount(codes).argmin()]).argmax()))
        for of_class in candidates:
            told = _told(given, of_class)
            if skill(looked_up := _looked_up(codes, told), told) >= _NEARLY_ALL:
                restated = filled.copy()
                restated[filled] = looked_up == told
                return cls(filled, restated, len(distinct), of_class)
        return None

    @property
    def share(self) -> float:
        return float(self.restated[self.filled].mean())

    def sides_with_mistakes(self, witness: Witness) -> bool:
        """Whether it also restates the labels that the other columns clearly reject."""
        guesses, labels = _told(witness.guesses, self.of_class), _told(witness.labels, self.of_class)
        if self.of_class is not None and guesses[labels == 1].mean() < 0.5:
            return False  # it may be the only sign of that class
        doubted = self.filled & witness.confident & (guesses != labels)
        return bool(doubted.sum() >= _FEWEST_MISTAKES and self.restated[doubted].mean() >= _NEARLY_ALL)


def _told(labels: Labels, of_class: int | None) -> Labels:
    return labels if of_class is None else np.asarray(labels == of_class, np.int64)


def _looked_up(codes: NDArray[np.intp], labels: Labels) -> Labels:
    """For each row, the commonest label of the rows with its code."""
    counts = np.zeros((codes.max() + 1, labels.max() + 1), np.int64)
    np.add.at(counts, (codes, labels), 1)
    return np.asarray(counts.argmax(1)[codes])
