import attrs
import torch
from attrs.validators import ge, le
from torch import Tensor
from torch.nn.functional import cross_entropy

from nl_plugins.formulas import bounded_losses, ramp
from nl_plugins.utilizers.shared import CAPPED_HELP, PRIOR_WEIGHT_HELP, prior_weight
from nlcore import Batch, Epoch, Transition, Utilizer, option, state


@attrs.define
class Cores(Utilizer):
    """l_y - beta sum_k pi_k l_k, which rewards confidence, over the samples that pass a sieve.

    The sieve keeps a sample whose l_y is at most its mean l_k. pi is the label prior of the samples kept in
    the last epoch. As in the released code, l_k is -ln(p_k + 1e-8), and beta rises from 0 between a tenth and
    two fifths of the stage. The paper's optional second phase, on the dropped samples, is not included.

    A batch in which no sample passes is kept whole. That gives a warning, and so does an epoch that drops none.
    """

    paper = "Cheng, Zhu, Li, Gong, Sun and Liu, ICLR 2021"
    reads = "nothing"

    beta: float | None = option(None, PRIOR_WEIGHT_HELP, ge(0))
    sieve_start: float = option(0.3, "The share of the stage that keeps every sample.", ge(0), le(1))
    capped: bool = option(True, CAPPED_HELP)
    final_beta: float = state(0.0)
    prior: Tensor = state()
    kept_labels: Tensor = state()
    sieving: bool = state(False)
    dropped_a_sample: Tensor | bool = state(False)
    emptied_a_batch: Tensor | bool = state(False)

    def published(self) -> dict[str, object]:
        return {"capped": False}

    def setup(self) -> None:
        labels, classes = self.context.labels, self.context.num_classes
        self.final_beta = prior_weight(labels, classes, self.capped) if self.beta is None else self.beta
        self.prior = labels.bincount(minlength=classes) / len(labels)
        self.kept_labels = labels.new_zeros(classes)

    def before_epoch(self, epoch: Epoch) -> None:
        if self.emptied_a_batch:
            self.context.warn("No sample of a batch passed the sieve of cores, so that batch was kept whole.")
        elif self.sieving and not self.dropped_a_sample:
            self.context.warn("Every sample of an epoch passed the sieve of cores, so it trained on all.")
        if self.kept_labels.any():
            self.prior = self.kept_labels / self.kept_labels.sum()
        self.kept_labels = torch.zeros_like(self.kept_labels)
        self.sieving = epoch.progress >= self.sieve_start
        self.dropped_a_sample = self.emptied_a_batch = False

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        own, every = cross_entropy(logits, batch.labels, reduction="none"), bounded_losses(logits, 1e-8)
        kept = torch.ones_like(own, dtype=torch.bool)
        if self.sieving:
            passed = own <= every.mean(1)
            self.context.log_selection(batch.ids, passed, every.mean(1) - own)
            empty = ~passed.any()
            kept = passed | empty
            self.emptied_a_batch = empty | self.emptied_a_batch
            self.dropped_a_sample = ~kept.all() | self.dropped_a_sample
        self.kept_labels.index_add_(0, batch.labels, kept.long())
        losses = own - self.final_beta * ramp(batch.progress, 0.1, 0.4) * (every @ self.prior)
        return (losses * kept).sum() / kept.sum()
