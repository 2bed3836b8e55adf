from pathlib import Path
from typing import Any

import attrs
from torch import Tensor

from nl_plugins.named_classifier import named_classifier
from nlcore import Data, Member, option


@attrs.define
class Sklearn(Member):
    """Any classifier of scikit-learn that gives probabilities, with its defaults. A model with one cannot be exported.

    It joins only where it is named, as in `panel.members=all,sklearn:ExtraTreesClassifier`.
    """

    argument = "classifier"

    classifier: str | None = option(None, "The name of its class.")

    @classmethod
    def example_options(cls, folder: Path, data: Data) -> dict[str, object]:
        return {"classifier": "LogisticRegression"}

    def fit(self, features: Tensor, labels: Tensor, num_classes: int) -> Any:
        return named_classifier(self.classifier).fit(features.numpy(), labels.numpy())
