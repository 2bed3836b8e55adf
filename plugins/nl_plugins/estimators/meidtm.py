from typing import Literal

import attrs
import torch
from attrs.validators import ge, gt, le, lt
from torch import Tensor, nn

from nl_plugins.confidence import distil, most_confident
from nl_plugins.estimators.bltm import start_at
from nl_plugins.held_out import (
    cross_fitted,
    inputs_show_classes,
    likeliest_matrix,
    log_of,
    negative_log_likelihood,
    own_rows_only,
    p_for_varying_t,
    predictor_option,
    trusted,
)
from nlcore import (
    Batch,
    Epoch,
    Estimator,
    Optimiser,
    Output,
    Predictor,
    Trainable,
    Transition,
    WarmUp,
    option,
    state,
)


def manifold_term(matrices: Tensor, affinity: Tensor) -> Tensor:
    """sum_ab S[a, b] ||T_a - T_b||^2, through the graph's Laplacian: nothing is B x B x K x K."""
    flat = matrices.flatten(1)
    links = affinity + affinity.T
    return ((torch.diag(links.sum(1)) - links) @ flat * flat).sum()


@attrs.define
class Meidtm(Estimator):
    """Learns T(x) beside the classifier, on a distilled set of confident samples.

    Neighbours with one noisy label are pulled to the same T(x), and neighbours with different ones apart.
    This follows the paper: the most confident samples are kept (the released code keeps the least), T(x)
    reads features (the code, p), and the graph links neighbours by noisy label (the code, all pairs by
    predicted label). Neighbours are found within the batch, on features of unit length.

    T(x) is a linear head with a softmax on each row, trained by Adam. These defaults are nl's own:

    - `fit_to`: T(x) is fitted against a p that did not train on the sample, since the live p memorises the
      labels and pulls T(x) to the identity. Only the class that this p is sure of has a learned row, and the
      others have the identity's. The distilled set serves T(x) alone, and the classifier trains on all
      samples. On images, p and the set are renewed each epoch. With `live`, as in the paper, both train on
      a set that the classifier distils each epoch.
    - `mean_over`: the manifold term is a mean over the links. Over all B squared pairs, it moves nothing.
    - `start`: T(x) starts at the best constant T, not at the code's near-identity.
    - `share`: a share of each class is distilled, since under heavy noise few samples pass a threshold.
    """

    paper = "Cheng, Liu, Ning, Wang, Han, Niu, Gao and Sugiyama, CVPR 2022"
    per_sample = True

    fit_to: Literal["held-out", "live"] = option(
        "held-out", "The p that T(x) is fitted against. The paper's is the classifier's own.", formerly="live"
    )
    manifold_weight: float = option(0.3, "The paper's lambda.", ge(0))
    mean_over: Literal["links", "pairs"] = option(
        "links", "Divides the manifold term. The code takes all B squared pairs.", formerly="pairs"
    )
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
    lr: float | None = option(
        None,
        "Of the transition head's Adam: 0.03, or 3e-4 against the live p, where more collapses T(x).",
        gt(0),
    )
    confidence_penalty: float = option(0.0, "Of the warm-up; the released code uses 1.", ge(0))
    predictor: Predictor = predictor_option()
    head: nn.Linear = state()
    p: Tensor | None = state()
    distilled: Tensor | None = state()
    """A mask, where p is held out."""

    def setup(self) -> None:
        classes = self.context.num_classes
        width = self.learner.network.head.in_features if self.reads == "features" else classes
        self.head = nn.Linear(width, classes**2)
        start_at(self.head, 0.9 * torch.eye(classes) + 0.1 / classes)

    def warm_up(self) -> WarmUp:
        return WarmUp(confidence_penalty=self.confidence_penalty)

    def after_warm_up(self) -> None:
        if self.fit_to == "held-out":
            p, ids = self._hold_out()
            if self.start == "counted":
                start_at(self.head, likeliest_matrix(p[ids], self.context.labels[ids]))
        elif self.start == "counted":
            ids, guesses = self._distil(self.context.predict(self.learner.network))
            counted = Transition.counted(guesses[ids], self.context.labels[ids], self.context.num_classes)
            start_at(self.head, counted.matrix)

    def before_epoch(self, epoch: Epoch) -> None:
        # The features improve, and T(x) would take an outdated p's errors for noise and hold the network to them.
        if self.fit_to == "held-out" and epoch.index and not inputs_show_classes(self.context):
            self._hold_out()

    def _hold_out(self) -> tuple[Tensor, Tensor]:
        """A new p and distilled set. Gives p, and the set's ids."""
        logits = cross_fitted(self.context, self.learner.network, self.predictor)
        self.p, (ids, _) = p_for_varying_t(self.context, logits), self._distil(logits)
        self.distilled = ids.bincount(minlength=len(logits)) > 0
        return self.p, ids

    def _distil(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        p = logits.softmax(1)
        kept = most_confident(p, self.share) if self.threshold is None else p.amax(1) > self.threshold
        return distil(self.context, p, kept)

    def choose_samples(self, ids: Tensor) -> Tensor:
        if self.fit_to == "held-out" or (self.share == 1 and self.threshold is None):
            return ids
        return ids[torch.isin(ids, self._distil(self.context.predict(self.learner.network))[0])]

    def trains(self) -> list[Trainable]:
        if self.fit_to == "live":
            adam = attrs.evolve(
                self.context.optimiser, algorithm="adam", lr=self.lr or 3e-4, weight_decay=0.0
            )
        else:
            adam = Optimiser(algorithm="adam", lr=self.lr or 0.03)
        return [Trainable(self.head, adam)]

    def held_out_logits(self) -> Tensor | None:
        return log_of(self.p)

    def transition(self, batch: Batch, output: Output) -> Transition:
        # The engine fits a T with a gradient against the live p. Against a held-out one, `regulariser` does.
        return trusted(self._matrices(output), batch, output, self.p)

    def _matrices(self, output: Output) -> Tensor:
        inputs = _unit(output.features) if self.reads == "features" else output.logits.detach().softmax(1)
        matrices: Tensor = self.head(inputs).unflatten(1, (self.context.num_classes, -1)).softmax(2)
        return matrices

    def regulariser(self, batch: Batch, output: Output, transition: Transition) -> Tensor:
        if self.p is None or self.distilled is None:
            return self._manifold(batch, output, transition.matrix)
        matrices, p = self._matrices(output), self.p[batch.ids]
        fit = (negative_log_likelihood(matrices, p, batch.labels) * self.distilled[batch.ids]).mean()
        return fit + self._manifold(batch, output, own_rows_only(matrices, p))

    def _manifold(self, batch: Batch, output: Output, matrices: Tensor) -> Tensor:
        each = len(batch) if self.mean_over == "pairs" else min(self.neighbours or len(batch), len(batch))
        classes = batch.labels if self.linked_by == "label" else output.logits.argmax(1)
        affinity = self.affinity(_unit(output.features), classes)
        return self.manifold_weight * manifold_term(matrices, affinity) / (len(batch) * each)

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
