import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import attrs
import torch
from attrs.validators import ge, gt, le, lt
from torch import Tensor, nn

from nl_plugins.confidence import distil, most_confident
from nl_plugins.estimators.bltm import start_at
from nl_plugins.estimators.learned import optimiser_of_t
from nl_plugins.estimators.tied_rows import TiedRows
from nl_plugins.held_out import (
    cross_fitted,
    inputs_show_classes,
    likeliest_matrix,
    log_of,
    negative_log_likelihood,
    own_rows_only,
    p_for_varying_t,
    p_of,
    predictor_option,
    trust_in_rows,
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

_FLOOR = 1e-5


def manifold_term(matrices: Tensor, affinity: Tensor) -> Tensor:
    """sum_ab S[a, b] ||T_a - T_b||^2, through the graph's Laplacian: nothing is B x B x K x K."""
    flat = matrices.flatten(1)
    links = affinity + affinity.T
    return ((torch.diag(links.sum(1)) - links) @ flat * flat).sum()


def manifold_term_of_one_row(transition: Transition, classes: Tensor, affinity: Tensor) -> Tensor:
    """The same, where each sample's T(x) is the identity but for the row of its class."""
    rows = transition.row(classes)
    changes = rows - nn.functional.one_hot(classes, rows.shape[1])
    links = affinity + affinity.T
    laplacian = (torch.diag(links.sum(1)) - links) * (classes == classes.unsqueeze(1))
    return (laplacian @ changes * changes).sum()


@attrs.define
class Meidtm(Estimator):
    """Learns T(x) beside the classifier, on a distilled set of confident samples.

    Neighbours with one noisy label are pulled to the same T(x), and neighbours with different ones apart.
    The released code contradicts the paper, which the defaults follow: the most confident samples are kept
    (the code keeps the least), T(x) reads features (the code, p), and the graph links neighbours by noisy label
    (the code, all pairs by predicted label). Neighbours are found within the batch, on features of unit length.

    T(x) is a linear head with a softmax on each row, trained by Adam. These defaults are nl's own:

    - `fit_to`: T(x) is fitted against a p that did not train on the sample, since the live p memorises the
      labels and pulls T(x) to the identity. Only the class that this p is sure of has a learned row, and the
      others have the identity's. The distilled set serves T(x) alone, and the classifier trains on all
      samples. On images, p and the set are renewed each epoch. With `live`, as in the paper, both train on
      a set that the classifier distils each epoch.
    - `mean_over`: the manifold term is a mean over the links. Over all B squared pairs, it moves nothing.
    - `start`: T(x) starts at the best constant T, not at the code's near-identity.
    - `share`: a share of each class is distilled, since under heavy noise few samples pass a threshold.
    - `tied_above`: a head of K x K outputs is too large for many classes. T(x) is then the starting T, with each
      column scaled by a function of x, and its rows normalised.
    """

    paper = "Cheng, Liu, Ning, Wang, Han, Niu, Gao and Sugiyama, CVPR 2022"
    departures = (
        "The least confident samples are taken from all at once, where the code takes them from each batch. The "
        "code has no form without the kernel, so that is kMEIDTM's with every weight at 1."
    )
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
    reads: Literal["features", "p", "live-p"] = option(
        "features",
        "The transition head's input. live-p is the code's head: linear and clamped, and it sends p a gradient.",
    )
    keeps: Literal["most-confident", "least-confident"] = option(
        "most-confident", "Which samples are distilled."
    )
    distil_every: int = option(1, "The epochs that a set from the live p serves for.", ge(1))
    share: float = option(0.9, "The share of each predicted class to distil.", gt(0), le(1))
    threshold: float | None = option(
        None, "Distil where max p passes this, in place of a share.", ge(0), lt(1)
    )
    start: Literal["counted", "diagonal"] = option(
        "counted", "T(x) starts as the distilled set's counts, or as the code's 0.9 I + 0.1 / K."
    )
    algorithm: Literal["adam", "sgd"] = option(
        "adam", "The transition head's optimiser. sgd is the code's: a constant rate, and no momentum."
    )
    lr: float | None = option(
        None,
        "Of the transition head: 0.03, or 3e-4 against the live p, where more collapses T(x).",
        gt(0),
    )
    confidence_penalty: float = option(0.0, "Of the warm-up; the released code uses 1.", ge(0))
    tied_above: int | None = option(
        256,
        "With more classes than this and a held-out p, all rows of T(x) share one head of K outputs.",
        ge(1),
        formerly=None,
    )
    predictor: Predictor = predictor_option()
    head: nn.Linear = state()
    base: Tensor | None = state()
    """The one T that tied rows vary."""
    p: Tensor | None = state()
    distilled: Tensor | None = state()
    """A mask."""

    def published(self) -> dict[str, object]:
        return {
            "fit_to": "live",
            "mean_over": "pairs",
            "neighbours": None,
            "linked_by": "prediction",
            "reads": "live-p",
            "keeps": "least-confident",
            "share": 0.8,
            "distil_every": 10,
            "start": "diagonal",
            "algorithm": "sgd",
            "lr": 0.005,
            "confidence_penalty": 1.0,
        }

    @property
    def factorised(self) -> bool:
        may_tie = self.fit_to == "held-out" and self.reads != "live-p"
        return may_tie and self.tied_above is not None and self.context.num_classes > self.tied_above

    def setup(self) -> None:
        classes = self.context.num_classes
        width = self.learner.network.head.in_features if self.reads == "features" else classes
        self.head = nn.Linear(width, classes if self.factorised else classes**2, bias=self.reads != "live-p")
        self._start_at(0.9 * torch.eye(classes) + 0.1 / classes)

    @torch.no_grad()
    def _start_at(self, matrix: Tensor) -> None:
        if self.factorised:
            self.base = matrix
            for parameter in self.head.parameters():
                parameter.zero_()
        elif self.reads == "live-p":  # p sums to 1
            self.head.weight.copy_(matrix.reshape(-1, 1))
        else:
            start_at(self.head, matrix)

    def warm_up(self) -> WarmUp:
        return WarmUp(confidence_penalty=self.confidence_penalty)

    def after_warm_up(self) -> None:
        if self.fit_to == "held-out":
            p, ids = self._hold_out()
            if self.start == "counted":
                self._start_at(likeliest_matrix(p.index_select(0, ids), self.context.labels[ids]))
        elif self.start == "counted":
            ids, guesses = self._distil(self.context.predict(self.learner.network))
            counted = Transition.counted(guesses[ids], self.context.labels[ids], self.context.num_classes)
            self._start_at(counted.matrix)

    def before_epoch(self, epoch: Epoch) -> None:
        # The features improve, and T(x) would take an outdated p's errors for noise and hold the network to them.
        if self.fit_to == "held-out" and epoch.index and not inputs_show_classes(self.context):
            self._hold_out()
        takes_all = self.share == 1 and self.threshold is None
        if self.fit_to == "live" and not takes_all and epoch.index % self.distil_every == 0:
            ids, _ = self._distil(self.context.predict(self.learner.network))
            self.distilled = ids.bincount(minlength=len(self.context.labels)) > 0

    def _hold_out(self) -> tuple[Tensor, Tensor]:
        """A new p and distilled set. Gives p, and the set's ids."""
        logits = cross_fitted(self.context, self.learner.network, self.predictor)
        self.p, (ids, _) = p_for_varying_t(self.context, logits), self._distil(logits)
        self.distilled = ids.bincount(minlength=len(logits)) > 0
        return self.p, ids

    def _distil(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        p = logits.softmax(1)
        if self.keeps == "least-confident":
            ids = p.amax(1).argsort(stable=True)[: math.ceil(self.share * len(p))]
            return ids, p.argmax(1)
        kept = most_confident(p, self.share) if self.threshold is None else p.amax(1) > self.threshold
        return distil(self.context, p, kept)

    def choose_samples(self, ids: Tensor) -> Tensor:
        return ids if self.fit_to == "held-out" or self.distilled is None else ids[self.distilled[ids]]

    def trains(self) -> list[Trainable]:
        lr = self.lr or (3e-4 if self.fit_to == "live" else 0.03)
        if self.algorithm == "sgd":
            optimiser = Optimiser(algorithm="sgd", lr=lr, momentum=0, schedule="constant")
        elif self.fit_to == "live":
            optimiser = optimiser_of_t(self.context.optimiser, "adam", lr)
        else:
            optimiser = Optimiser(algorithm="adam", lr=lr)
        return [Trainable(self.head, optimiser)]

    def held_out_logits(self) -> Tensor | None:
        return log_of(self.p)

    def transition(self, batch: Batch, output: Output) -> Transition:
        # The engine fits a T with a gradient against the live p. Against a held-out one, `regulariser` does.
        if not self.factorised:
            return trusted(self._matrices(output), batch, output, self.p)
        tied = self._tied(output).detach()
        return tied if self.p is None else tied.trusting(trust_in_rows(p_of(batch, output, self.p)))

    def _head_inputs(self, output: Output) -> Tensor:
        return _unit(output.features) if self.reads == "features" else output.logits.detach().softmax(1)

    def _tied(self, output: Output) -> TiedRows:
        assert self.base is not None
        return TiedRows(self.base, self.head(self._head_inputs(output)))

    def _matrices(self, output: Output) -> Tensor:
        shape = (self.context.num_classes, -1)
        if self.reads == "live-p":
            entries = self.head(output.logits.softmax(1)).unflatten(1, shape).clamp(_FLOOR, 1 - _FLOOR)
            return nn.functional.normalize(entries, p=1, dim=2)
        matrices: Tensor = self.head(self._head_inputs(output)).unflatten(1, shape).softmax(2)
        return matrices

    def regulariser(self, batch: Batch, output: Output, transition: Transition) -> Tensor:
        if self.p is None or self.distilled is None:
            return self._manifold(batch, output, partial(manifold_term, transition.matrix))
        p = self.p[batch.ids]
        if self.factorised:
            tied = self._tied(output)
            losses = -(p * tied.column(batch.labels)).sum(1).clamp_min(1e-12).log()
            term = partial(manifold_term_of_one_row, tied.trusting(trust_in_rows(p)), p.argmax(1))
        else:
            matrices = self._matrices(output)
            losses = negative_log_likelihood(matrices, p, batch.labels)
            term = partial(manifold_term, own_rows_only(matrices, p))
        return (losses * self.distilled[batch.ids]).mean() + self._manifold(batch, output, term)

    def _manifold(self, batch: Batch, output: Output, term: Callable[[Tensor], Tensor]) -> Tensor:
        each = len(batch) if self.mean_over == "pairs" else min(self.neighbours or len(batch), len(batch))
        classes = batch.labels if self.linked_by == "label" else output.logits.argmax(1)
        affinity = self.affinity(self.points(output), classes)
        return self.manifold_weight * term(affinity) / (len(batch) * each)

    def points(self, output: Output) -> Tensor:
        """Where the samples lie, for their distances."""
        return _unit(output.features)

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

    departures = (
        "The least confident samples are taken from all at once, where the code takes them from each batch."
    )

    sigma: float = option(1.1, "The kernel's width.", gt(0))
    between: Literal["features", "p"] = option(
        "features",
        "What distances are taken between. With p, the kernel divides by 2 sigma^2, as the code's does.",
    )

    def published(self) -> dict[str, object]:
        return super().published() | {"between": "p"}

    def points(self, output: Output) -> Tensor:
        return output.logits.detach().softmax(1) if self.between == "p" else super().points(output)

    def kernel(self, squared_distances: Tensor) -> Tensor:
        return (-squared_distances / ((2 if self.between == "p" else 1) * self.sigma**2)).exp()


def _unit(features: Tensor) -> Tensor:
    return nn.functional.normalize(features.detach())
