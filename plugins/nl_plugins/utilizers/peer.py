import attrs
import torch
from attrs.validators import ge
from torch import Tensor

from nl_plugins.formulas import bounded_losses, ramp
from nl_plugins.utilizers.shared import CAPPED_HELP, PRIOR_WEIGHT_HELP, prior_weight
from nlcore import Batch, Transition, Utilizer, option, state


@attrs.define
class Peer(Utilizer):
    """l_y - alpha l_y', where y' is the label of a random peer: agreeing with labels by chance earns nothing.

    Peers are drawn from the whole training set, as in the paper, so a batch of one has a peer too. Both terms
    use ln(p + 1e-5), or the loss would be unbounded. alpha is 0 for a fifth of the stage, half its final
    value at two fifths, and final at nine tenths. The learning rate is not divided by 1 + alpha, as a
    third-party code does for SGD.
    """

    paper = "Liu and Guo, ICML 2020"
    reads = "nothing"

    alpha: float | None = option(None, PRIOR_WEIGHT_HELP, ge(0))
    capped: bool = option(True, CAPPED_HELP)
    final_alpha: float = state(0.0)

    def published(self) -> dict[str, object]:
        return {"capped": False}

    def setup(self) -> None:
        default = prior_weight(self.context.labels, self.context.num_classes, self.capped)
        self.final_alpha = default if self.alpha is None else self.alpha

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        alpha = self.final_alpha * (ramp(batch.progress, 0.2, 0.4) + ramp(batch.progress, 0.4, 0.9)) / 2
        labels = self.context.labels
        peers = labels[torch.randint(len(labels), (len(batch),), device=labels.device)]
        losses = bounded_losses(logits, 1e-5)
        return (
            losses.gather(1, batch.labels.unsqueeze(1)) - alpha * losses.gather(1, peers.unsqueeze(1))
        ).mean()
