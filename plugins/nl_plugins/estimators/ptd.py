from typing import Literal

import attrs
import torch
from attrs.validators import ge
from torch import Tensor

from nl_plugins.estimators.anchor import at_percentile, default_percentiles
from nl_plugins.held_out import (
    cross_fitted,
    likeliest_matrix,
    log_of,
    p_for_varying_t,
    predictor_option,
    trusted,
)
from nlcore import Batch, Estimator, Network, Output, Predictor, Transition, WarmUp, option, state

_MOST_FACTORISED = 2**26  # feature values held at once
_TINY = 1e-12


def factorise(features: Tensor, parts: int, iterations: int) -> Tensor:
    """G of features ~ H @ G, with H and G non-negative, by multiplicative updates."""
    weights = torch.rand(len(features), parts, device=features.device)
    basis = torch.rand(parts, features.shape[1], device=features.device)
    for _ in range(iterations):
        weights = weights * (features @ basis.T) / (weights @ (basis @ basis.T) + _TINY)
        basis = basis * (weights.T @ features) / (weights.T @ weights @ basis + _TINY)
    return basis


def part_weights(features: Tensor, basis: Tensor, iterations: int) -> Tensor:
    """h(x): each sample's non-negative fit against G, scaled to sum to 1."""
    overlaps, gram = features @ basis.T, basis @ basis.T
    weights = torch.ones_like(overlaps)
    for _ in range(iterations):
        weights = weights * overlaps / (weights @ gram + _TINY)
    return (weights + _TINY) / (weights + _TINY).sum(1, keepdim=True)


def fit_parts(weights: Tensor, rows: Tensor, steps: int = 1500) -> Tensor:
    """P (parts, K, K), such that class i's anchors' `weights[i]` @ P[:, i] comes closest to their `rows[i]`."""
    scores = rows.mean(1, keepdim=True).clamp_min(_TINY).log().repeat(1, weights.shape[2], 1)
    for _ in range(steps):
        scores -= weights.mT @ (weights @ scores.softmax(2) - rows) / rows.shape[1]
    return scores.softmax(2).transpose(0, 1).contiguous()


def likeliest_parts(weights: Tensor, p: Tensor, labels: Tensor, steps: int = 50) -> Tensor:
    """P (parts, K, K), such that p @ T(x) gives the labels the highest likelihood, by EM.

    Each row has K pseudo-counts under the best constant T, which it keeps where its part is seldom used.
    """
    classes = p.shape[1]
    constant = likeliest_matrix(p, labels)
    order, sizes = labels.argsort(stable=True), labels.bincount(minlength=classes).tolist()
    by_label = list(zip(weights[order].split(sizes), p[order].split(sizes), strict=True))
    parts = constant.expand(weights.shape[1], -1, -1)
    for _ in range(steps):
        columns = [
            column * (h.T @ (own / (h @ column * own).sum(1, keepdim=True)))
            for (h, own), column in zip(by_label, parts.permute(2, 0, 1).contiguous(), strict=True)
        ]
        counts = torch.stack(columns, 2) + classes * constant
        parts = counts / counts.sum(2, keepdim=True)
    return parts


@attrs.define
class Ptd(Estimator):
    """T(x) = sum_m h_m(x) P_m: a sample is a mix of parts, and each part has its own T.

    h comes from a non-negative factorisation of the warmed-up network's features. `forward` gives PTD-F,
    `reweight` PTD-R, and `--revise` their -V forms.

    The paper fits row i of the P_m to the predictions at as many anchors of class i as there are parts. The
    anchors are the least noisy samples, and so miss most of the variation. By default, `fit_to` therefore fits
    the parts to all labels by likelihood, against a p that did not train on the sample. Only the class that
    this p is sure of has a learned row, and the others have the identity's.

    Features that can be negative are split into their positive and negative halves. The anchors lie between
    the paper's percentiles 97 and 99, and higher for rare classes, as in `anchor`. The parts start at their
    anchors' mean and follow exponentiated gradient steps; the released code runs Adam from a random start,
    which leaves a part random where no anchor uses it. h is looked up by id, so batches may be shuffled.
    """

    paper = "Xia, Liu, Han, Wang, Gong, Liu, Niu, Tao and Sugiyama, NeurIPS 2020"
    departures = (
        "The parts start at their anchors' mean and follow exponentiated gradient steps, where the code runs Adam"
        " from a random start."
    )
    per_sample = True
    frozen = True

    fit_to: Literal["held-out", "anchors"] = option(
        "held-out", "What the parts' matrices are fitted to. The paper uses anchors.", formerly="anchors"
    )
    parts: int = option(10, "The paper's r; 20 on CIFAR-10. With 1, T(x) is constant.", ge(1))
    iterations: int = option(20, "Of the factorisation; 10 on CIFAR-10.", ge(1))
    predictor: Predictor = predictor_option()
    weights: Tensor = state()
    matrices: Tensor = state()
    p: Tensor | None = state()
    encoder: Network = state()
    """The network as the warm-up left it. With `basis`, it gives h for samples that did not train."""
    basis: Tensor | None = state()

    def published(self) -> dict[str, object]:
        return {"fit_to": "anchors"}

    def setup(self) -> None:
        self.encoder = self.context.new_network()

    def warm_up(self) -> WarmUp:
        return WarmUp()

    def after_warm_up(self) -> None:
        context, network = self.context, self.learner.network
        drawn = torch.randperm(len(context.labels))[: _MOST_FACTORISED // network.head.in_features]
        features = torch.cat([output.features for _, output in context.outputs(network, drawn)])
        signed = bool((features < 0).any())
        self.encoder.load_state_dict(network.state_dict())
        self.basis = basis = factorise(_non_negative(features, signed), self.parts, self.iterations)
        passes = [
            (output.logits, part_weights(_non_negative(output.features, signed), basis, self.iterations))
            for _, output in context.outputs(network)
        ]
        logits, self.weights = map(torch.cat, zip(*passes, strict=True))
        if self.fit_to == "held-out":
            self.p = p_for_varying_t(self.context, cross_fitted(context, network, self.predictor))
            self.matrices = likeliest_parts(self.weights, self.p, context.labels)
            return
        p = logits.softmax(1)
        anchors = self.anchors(p)
        self.matrices = fit_parts(self.weights[anchors], p[anchors])

    def anchors(self, p: Tensor) -> Tensor:
        """(K, parts): the ids of each class's anchors."""
        depths = torch.linspace(1, 1 / 3, self.parts).tolist()
        return torch.stack(
            [
                torch.stack([at_percentile(column, 100 - depth * (100 - lowest)) for depth in depths])
                for column, lowest in zip(p.T, default_percentiles(p), strict=True)
            ]
        )

    def held_out_logits(self) -> Tensor | None:
        return log_of(self.p)

    def transition(self, batch: Batch, output: Output) -> Transition:
        if batch.unseen and self.basis is not None:
            features = self.encoder.features(batch.inputs)
            signed = self.basis.shape[1] > features.shape[1]
            weights = part_weights(_non_negative(features, signed), self.basis, self.iterations)
        else:
            weights = self.weights[batch.ids]
        matrices = torch.tensordot(weights, self.matrices, 1)
        return trusted(matrices, batch, output, self.p)


def _non_negative(features: Tensor, signed: bool) -> Tensor:
    return (torch.cat([features, -features], 1) if signed else features).relu()
