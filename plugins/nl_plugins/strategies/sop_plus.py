from typing import Literal

import attrs
from attrs.validators import ge
from torch import Tensor
from torch.nn.functional import kl_div

from nl_plugins.sparse_noise import HURRIED_HELP, U_HELP, V_HELP, SparseNoise
from nl_plugins.strategies.shared import class_shares, prior_penalty
from nlcore import Batch, Strategy, option, state


def inconsistency(weak: Tensor, strong: Tensor) -> Tensor:
    """KL(the weak view's prediction || the strong one's), which trains only the second."""
    return kl_div(strong.log_softmax(1), weak.detach().log_softmax(1), reduction="batchmean", log_target=True)


@attrs.define
class SopPlus(Strategy):
    """`sop` on a weak view, plus a pull of the strong view's prediction towards that one's, plus class balance."""

    paper = "Liu, Zhu, Qu and You, ICML 2022"
    departures = (
        "u and v start at one value, not at random ones, and the squared error trains v alone, as in the paper; "
        "in the code it trains u too. The strong view is RandAugment with cut-out, and not the authors' own "
        "policy."
    )
    utilizer = "unused"

    lr_u: float = option(10.0, U_HELP, ge(0))
    lr_v: float = option(10.0, V_HELP, ge(0))
    consistency: float = option(0.9, "The paper's lambda_C.", ge(0))
    balance: float = option(0.1, "The paper's lambda_B.", ge(0))
    hurried: bool = option(True, HURRIED_HELP)
    held_to: Literal["labels", "uniform"] = option(
        "labels", "The class shares that the batch's mean prediction of the noisy label is held to."
    )
    noise: SparseNoise = state()
    prior: Tensor = state()

    def published(self) -> dict[str, object]:
        return {"hurried": False, "held_to": "uniform"}

    def setup(self) -> None:
        self.noise = SparseNoise(self.context, self.lr_u, self.lr_v, self.hurried)
        self.prior = class_shares(self.context.labels, self.context.num_classes)
        if self.held_to == "uniform":
            self.prior.fill_(1 / len(self.prior))

    def loss(self, batch: Batch) -> Tensor:
        network = self.learners[0].network
        weak, strong = (network(view).logits for view in (batch.view("weak"), batch.view("strong")))
        (loss, noisy), gap = self.noise.explain(weak, batch), inconsistency(weak, strong)
        self.context.log("inconsistency", gap)
        return loss + self.consistency * gap + self.balance * prior_penalty(noisy.log(), self.prior)
