from typing import Literal

import attrs
import torch
from attrs.validators import ge, gt, le, lt
from torch import Tensor, nn

from nl_plugins.confidence import distil, most_confident
from nl_plugins.estimators.bltm import start_at
from nlcore import Batch, Estimator, Output, Trainable, Transition, WarmUp, option, state


def manifold_term(matrices: Tensor, affinity: Tensor) -> Tensor:
    """sum_ab S[a, b] ||T_a - T_b||^2, through the graph's Laplacian: nothing is B x B x K x K."""
    flat = matrices.flatten(1)
    links = affinity + affinity.T
    return ((torch.diag(links.sum(1)) - links) @ flat * flat).sum()


@attrs.define
class Meidtm(Estimator):
    """Learns T(x) beside the classifier, on a distilled set that is chosen anew each epoch.

    Neighbours with one noisy label are pulled to the same T(x), and neighbours with different ones apart.
    This follows the paper: the most confident samples are kept (the released code keeps the least), T(x)
    reads features (the code, p), and the graph links neighbours by noisy label (the code, all pairs by
    predicted label). Neighbours are found within the batch, on features of unit length.

    Three defaults are nl's own. T(x) is a linear head with a softmax on each row, trained by Adam. It starts
    at the T counted on the distilled set: the warmed-up network already explains the noisy labels, so from
    the code's near-identity there is little to move it. And a share of each predicted class is distilled,
    since under heavy noise few samples pass any fixed threshold.
    """

    paper = "Cheng, Liu, Ning, Wang, Han, Niu, Gao and Sugiyama, CVPR 2022"
    per_sample = True

    manifold_weight: float = option(0.3, "The paper's lambda. The term is divided by B squared.", ge(0))
    neighbours: int | None = option(7, "The paper's k1 and k2. none links all pairs.", ge(1))
    linked_by: Literal["label", "prediction"] = option("label", "What two samples must share to be pulled.")
    reads: Literal["features", "p"] = option("features", "The transition head's input, always detached.")
    share: float = option(0.9, "The share of each predicted class to distil.", gt(0), le(1))
    threshold: float | None = option(
        None, "Distil where max p passes this, in place of a share.", ge(0), lt(1)
    )
    start: Literal["counted", "diagonal"] = option(
        "counted", "T(x) starts as the distilled set's counts, or as the code's 0.9 I + 0.1 / K."
    )
    lr: float = option(
        3e-4, "Of the transition head's Adam. Faster, T(x) can collapse to the identity.", gt(0)
    )
    confidence_penalty: float = option(0.0, "Of the warm-up; the released code uses 1.", ge(0))
    head: nn.Linear = state()

    def setup(self) -> None:
        classes = self.context.num_classes
        width = self.learner.network.head.in_features if self.reads == "features" else classes
        self.head = nn.Linear(width, classes**2)
        start_at(self.head, 0.9 * torch.eye(classes) + 0.1 / classes)

    def warm_up(self) -> WarmUp:
        return WarmUp(confidence_penalty=self.confidence_penalty)

    def after_warm_up(self) -> None:
        if self.start == "counted":
            ids, guesses = self._distil()
            counted = Transition.counted(guesses[ids], self.context.labels[ids], self.context.num_classes)
            start_at(self.head, counted.matrix)

    def _distil(self) -> tuple[Tensor, Tensor]:
        p = self.context.predict(self.learner.network).softmax(1)
        kept = most_confident(p, self.share) if self.threshold is None else p.amax(1) > self.threshold
        return distil(self.context, p, kept)

    def choose_samples(self, ids: Tensor) -> Tensor:
        if self.share == 1 and self.threshold is None:
            return ids
        return ids[torch.isin(ids, self._distil()[0])]

    def trains(self) -> list[Trainable]:
        adam = attrs.evolve(self.context.optimiser, algorithm="adam", lr=self.lr, weight_decay=0.0)
        return [Trainable(self.head, adam)]

    def transition(self, batch: Batch, output: Output) -> Transition:
        inputs = _unit(output.features) if self.reads == "features" else output.logits.detach().softmax(1)
        return Transition(self.head(inputs).unflatten(1, (self.context.num_classes, -1)).softmax(2))

    def regulariser(self, batch: Batch, output: Output, transition: Transition) -> Tensor:
        classes = batch.labels if self.linked_by == "label" else output.logits.argmax(1)
        affinity = self.affinity(_unit(output.features), classes)
        return self.manifold_weight * manifold_term(transition.matrix, affinity) / len(batch) ** 2

    def affinity(self, features: Tensor, classes: Tensor) -> Tensor:
        """S_I - S_B: positive between neighbours of one class, and negative between the others."""
        lengths = features.square().sum(1)
        distances = (lengths + lengths.unsqueeze(1) - 2 * features @ features.T).clamp_min(0)
        others = distances.clone().fill_diagonal_(torch.inf)
        nearest = others.topk(min(self.neighbours or len(others), len(others) - 1), largest=False).indices
        signs = torch.where(classes == classes.unsqueeze(1), 1.0, -1.0)
        return torch.zeros_like(distances).scatter_(1, nearest, 1.0) * signs * self.kernel(distances)

    def kernel(self, squared_distances: Tensor) -> Tensor | float:
        return 1.0


@attrs.define
class KernelMeidtm(Meidtm):
    """MEIDTM with each link weighted by exp(-||f_a - f_b||^2 / sigma^2): the paper's equations 9 and 10.

    It departs from the released code where `meidtm` does.
    """

    sigma: float = option(1.1, "The kernel's width, on features of unit length.", gt(0))

    def kernel(self, squared_distances: Tensor) -> Tensor:
        return (-squared_distances / self.sigma**2).exp()


def _unit(features: Tensor) -> Tensor:
    return nn.functional.normalize(features.detach())
