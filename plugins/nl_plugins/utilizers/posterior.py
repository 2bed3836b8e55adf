import attrs
import torch
from attrs.validators import ge, lt
from torch import Tensor
from torch.nn.functional import cross_entropy

from nl_plugins.maths.balancing import balancing
from nl_plugins.maths.stacking import noise_rate_of, posterior_of
from nl_plugins.maths.temperature import least_sharpening
from nlcore import Batch, Epoch, Transition, Utilizer, collect_logits, option, rows_that_fit, state

_START = 0.15  # of the stage, before the network's own p is worth more than the first one
_MOST_SHARPENING, _BISECTIONS = 16, 6


def wrong_share(logits: Tensor, evidence: Tensor, labels: Tensor) -> float:
    return noise_rate_of(posterior_of(logits, evidence), labels)


def sharpening(logits: Tensor, evidence: Tensor, labels: Tensor, rate: float) -> float:
    """The least factor on the logits, from 1 to 16, at which the posterior finds that share of wrong labels."""
    return least_sharpening(
        lambda factor: wrong_share(factor * logits, evidence, labels) >= rate, _MOST_SHARPENING, _BISECTIONS
    )


@attrs.define
class Posterior(Utilizer):
    """Cross-entropy towards the clean class's posterior, which is proportional to p_k(x) T[k, y], as in EM.

    For the first 15% of the stage, p is the estimator's held-out p, or without one the network's, which makes
    the step Forward's. Before each later epoch the network predicts p anew. A network drifts towards the
    labels that it trains on, so p is sharpened until the posterior finds as many wrong labels as the held-out
    p did, or else as many as T expects. Labellers who favour a class let it grow at its neighbour's cost, so
    p leans towards classes of equal size wherever their mistakes could explain the differences.
    An estimator that follows the training, as `dynamics` does, gives p in every epoch.
    """

    reads = "column"

    smoothing: float = option(
        0.0, "Label smoothing: the share of a target that all classes have alike.", ge(0), lt(1)
    )
    logits: Tensor | None = state()
    """(N, K): ln p for this epoch."""

    @torch.no_grad()
    def before_epoch(self, epoch: Epoch) -> None:
        learner, labels = self.learner, self.context.labels
        assert learner.estimator
        self.logits = held_out = learner.estimator.held_out_logits()
        if learner.estimator.uses_dynamics or epoch.index < self.context.share_of_epochs(_START):
            return
        count, classes, parts = len(labels), self.context.num_classes, []
        some = rows_that_fit(count, classes)
        for batch, output in self.context.outputs(learner.network, torch.arange(count)[some]):
            transition = learner.transition(batch, output)
            guesses = output.logits.argmax(1)
            # Only a T that was cached, for a frozen estimator, lacks its rows; the estimator still has them.
            whole = learner.estimator.transition(batch, output) if held_out is None else None
            kept = whole.row(guesses).gather(1, guesses.unsqueeze(1)) if whole else torch.ones_like(guesses)
            parts.append((output.logits, transition.evidence(batch), kept.float()))
        logits, evidence, kept = map(torch.cat, zip(*parts, strict=True))
        rate = (
            1 - float(kept.mean())
            if held_out is None
            else wrong_share(held_out[some], evidence, labels[some])
        )
        factor = sharpening(logits, evidence, labels[some], rate)
        shifts = balancing(factor * logits, evidence, labels[some])
        passes = (output.logits for _, output in self.context.outputs(learner.network))
        chunks = [logits] if len(logits) == count else passes
        self.logits = collect_logits((factor * each + shifts for each in chunks), labels, classes)

    def loss(self, logits: Tensor, batch: Batch, transition: Transition) -> Tensor:
        prior = logits.detach() if self.logits is None else self.logits[batch.ids]
        targets = transition.posterior_logits(prior, batch).softmax(1)
        return cross_entropy(logits, targets, label_smoothing=self.smoothing)
