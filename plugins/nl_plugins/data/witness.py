"""A random forest on a table's unsuspected columns, which says what the labels would be without the suspects."""

import attrs
import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.int64]
Mask = NDArray[np.bool_]

_LEAST_SKILL = 0.3


def skill(guesses: Labels, labels: Labels) -> float:
    """1 if all are right, and 0 if they do no better than the commonest class."""
    misses_of_commonest = len(labels) - np.bincount(labels).max()
    return float(1 - (guesses != labels).sum() / misses_of_commonest) if misses_of_commonest else 0


@attrs.frozen(eq=False)
class Witness:
    features: NDArray[np.float32]
    labels: Labels
    guesses: Labels
    """Out of bag."""
    confident: Mask
    """The more confident half of each class's guesses."""

    @classmethod
    def fit(cls, features: NDArray[np.float32], labels: Labels) -> "Witness":
        from sklearn.ensemble import RandomForestClassifier  # slow to import

        forest = RandomForestClassifier(60, min_samples_leaf=3, oob_score=True, random_state=0)
        votes = forest.fit(features, labels).oob_decision_function_
        guesses, shares = forest.classes_[votes.argmax(1)], votes.max(1)
        medians = {guess: np.median(shares[guesses == guess]) for guess in np.unique(guesses)}
        return cls(features, labels, guesses, shares >= np.array([medians[guess] for guess in guesses]))

    @property
    def disagrees(self) -> Mask:
        return np.asarray(self.guesses != self.labels)

    @property
    def knows_enough(self) -> bool:
        return skill(self.guesses[self.confident], self.labels[self.confident]) >= _LEAST_SKILL

    def of_rows(self, chosen: Mask) -> "Witness":
        """One that has seen only these."""
        return Witness.fit(self.features[chosen], self.labels[chosen])
