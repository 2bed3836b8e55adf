from collections.abc import Sequence
from typing import Literal

import attrs
from attrs.validators import ge, le
from torch import Tensor

from nl_plugins.strategies.co_teaching import CoTeaching
from nl_plugins.strategies.decoupling import disagreements
from nlcore import Batch, Output, option


@attrs.define
class CoTeachingPlus(CoTeaching):
    """Co-teaching among the samples on which the two networks' predictions differ.

    Plain Co-teaching runs first, as in the released code, and also takes any batch without a disagreement;
    late in a run the code skips those. The loss is a plain mean on logits, where the code divides by the
    number kept a second time and passes probabilities as logits. A selection keeps at least one sample.
    """

    paper = "Yu, Han, Yao, Niu, Tsang and Sugiyama, ICML 2019"
    departures = (
        "The loss is a plain mean on logits, where the code divides by the number kept a second time and passes "
        "probabilities as logits."
    )

    start: float = option(0.1, "The share of the stage that plain Co-teaching takes first.", ge(0), le(1))
    on_agreement: Literal["co-teach", "skip"] = option("co-teach", "What a batch with no disagreement does.")

    def published(self) -> dict[str, object]:
        return {"on_agreement": "skip"}

    def teach(self, batch: Batch, outputs: Sequence[Output]) -> Tensor:
        if batch.progress < self.start:
            return super().teach(batch, outputs)
        rows = disagreements(outputs)
        if len(rows):
            return super().teach(batch[rows], [output[rows] for output in outputs])
        if self.on_agreement == "skip":
            self.context.warn("The two networks agreed on a whole batch. Such batches make no update.")
            return batch.inputs.new_zeros(())
        self.context.warn("The two networks agreed on a whole batch. Such batches use plain Co-teaching.")
        return super().teach(batch, outputs)
