import attrs
from attrs.validators import ge
from torch import Tensor

from nl_plugins.sparse_noise import HURRIED_HELP, U_HELP, V_HELP, SparseNoise
from nlcore import Batch, Transition, Utilizer, option, state


@attrs.define
class Sop(Utilizer):
    """Each sample has parameters of its own that may explain its label: p + u^2 y - v^2 (1 - y).

    They start tiny, so they grow only where the network keeps disagreeing, and there they take the label's pull
    off it. The network and u train by the cross-entropy of that sum, floored and normalised. v trains by the
    squared error of the same sum with a one-hot prediction. It models the noise itself, and so takes no T.

    In a run shorter than the paper's they start larger and learn faster, or they would never act.
    """

    paper = "Liu, Zhu, Qu and You, ICML 2022"
    departures = (
        "u and v start at one value, not at random ones, and the squared error trains v alone, as in the paper; "
        "in the code it trains u too."
    )
    reads = "nothing"

    lr_u: float = option(10.0, U_HELP, ge(0))
    lr_v: float = option(10.0, V_HELP, ge(0))
    hurried: bool = option(True, HURRIED_HELP)
    noise: SparseNoise = state()

    def published(self) -> dict[str, object]:
        return {"hurried": False}

    def setup(self) -> None:
        self.noise = SparseNoise(self.context, self.lr_u, self.lr_v, self.hurried)

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        return self.noise.explain(logits, batch)[0]
