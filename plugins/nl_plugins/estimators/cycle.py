from typing import Literal

import attrs
from attrs.validators import ge, gt
from torch import Tensor
from torch.nn.functional import one_hot

from nl_plugins.estimators.learned import LearnedEstimator, Sharpened, optimiser_of_t
from nl_plugins.estimators.volminnet import DominantDiagonal
from nlcore import Batch, Output, Trainable, Transition, WarmUp, option, state


@attrs.define
class Cycle(LearnedEstimator):
    """Learns T and a reverse matrix R from noisy to clean, and asks that p @ T @ R come back to p.

    To the Forward loss it adds H(t, e_y @ R) + lambda H(t, p @ T @ R); the last term trains the classifier
    alone. The target t is the predicted class, as in the authors' code; the paper and RENT's code use p.
    The label enters R as a true one-hot, where both codes first flatten it with a softmax. T and R have
    their own Adam on the run's schedule; the authors mostly use SGD.

    From an even start, T drifts towards the identity under heavy noise, and among many classes it settles
    long after the epoch that is kept. So by default T and R start at the labels counted after the warm-up
    (`warm_start`), and T is fitted against p squared (`sharpen`). Where classes overlap widely, that counts
    some overlap as noise.
    """

    paper = "Cheng, Ning, Wang, Gao, Yang, Du, Han and Liu, NeurIPS 2022"
    tolerance = 0.1

    weight: float = option(0.3, "The paper's lambda. At 0, hard targets leave the classifier alone.", ge(0))
    target: Literal["hard", "soft"] = option("hard", "The predicted class, or p itself with its gradient.")
    label: Literal["one-hot", "softmax"] = option("one-hot", "What R reads; softmax is the codes' reading.")
    lr: float = option(0.01, "The learning rate of T and R.", gt(0))
    algorithm: Literal["adam", "sgd"] = option("adam", "The optimiser of T. sgd has a momentum of 0.9.")
    confidence_penalty: float = option(1.0, "Of the warm-up; RENT's code has none.", ge(0))
    forward_weight: float = option(
        0.0, "Adds the Forward loss to the utilizer's, as RENT's code does.", ge(0)
    )
    matrix: DominantDiagonal = state()
    reverse: DominantDiagonal = state()

    def published(self) -> dict[str, object]:
        return super().published() | {"label": "softmax", "algorithm": "sgd"}

    def setup(self) -> None:
        self.matrix = DominantDiagonal(self.context.num_classes)
        self.reverse = DominantDiagonal(self.context.num_classes)

    def warm_up(self) -> WarmUp:
        return WarmUp(share=1 / 6, confidence_penalty=self.confidence_penalty)

    def start_at(self, counts: Tensor) -> None:
        self.matrix.start_at(counts)
        self.reverse.start_at(counts.T)

    def trains(self) -> list[Trainable]:
        optimiser = optimiser_of_t(self.context.optimiser, self.algorithm, self.lr)
        return [Trainable(self.matrix, optimiser), Trainable(self.reverse, optimiser)]

    def transition(self, batch: Batch, output: Output) -> Transition:
        return Sharpened(self.matrix(), self.sharpen)

    def regulariser(self, batch: Batch, output: Output, transition: Transition) -> Tensor:
        p, reverse = output.logits.softmax(1), self.reverse()
        targets = p if self.target == "soft" else one_hot(p.argmax(1), len(reverse))
        labels = one_hot(batch.labels, len(reverse)).float()
        if self.label == "softmax":
            labels = labels.softmax(1)
        round_trip = p @ transition.matrix.detach() @ reverse.detach()
        loss = _cross_entropy(targets, labels @ reverse) + self.weight * _cross_entropy(targets, round_trip)
        if not self.forward_weight:
            return loss
        return loss - self.forward_weight * transition.detach().log_likelihood(output.logits, batch).mean()


def _cross_entropy(targets: Tensor, probabilities: Tensor) -> Tensor:
    return -(targets * probabilities.clamp_min(1e-12).log()).sum(1).mean()
