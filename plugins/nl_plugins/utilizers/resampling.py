"""What RENT and DWS share."""

from typing import Literal

import attrs
from torch import Tensor

from nl_plugins.estimators.learned import LearnedEstimator
from nl_plugins.utilizers.reweight import log_importance
from nlcore import Batch, Transition, Utilizer, option


@attrs.define
class Resampling(Utilizer):
    paper = "Bae, Shin, Na and Moon, ICLR 2024"
    reads = "column"

    learned_t: Literal["column", "row"] = option(
        "column",
        "What a weight reads of the T of tv, volminnet or cycle: the paper's column y, or the code's row y.",
    )

    def published(self) -> dict[str, object]:
        return {"learned_t": "row"}

    def log_weights(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        if self.learned_t == "row" and isinstance(self.learner.estimator, LearnedEstimator):
            transition = Transition(transition.matrix.T)
        return log_importance(logits.detach(), batch, transition)
