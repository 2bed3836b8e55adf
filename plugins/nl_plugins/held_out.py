"""What estimators share when they fit T against a p that did not train on the sample."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d

from nl_plugins.maths.columns import columns_of
from nl_plugins.maths.discriminant import mixture_logits
from nl_plugins.maths.stacking import noise_rate_of, posterior_of
from nlcore import Batch, Context, Network, Output, Panel, Predictor, SparseScores, Transition, part

_MOST_FEATURES = 1024
_MOST_HELD = 2**29  # feature values
_MIXTURE_STEPS = 2
_NEARLY_CLEAN = 0.02
_UNSURE, _SURE = 0.5, 0.9  # the p of a class between which its row goes from the identity's to the fitted one


def inputs_show_classes(context: Context) -> bool:
    return Panel.reads(context.input_shape)


def standardised(network: Network, batch: Batch) -> Tensor:
    channels = batch.inputs.shape[1]  # the network may repeat a grey one
    return ((batch.inputs - network.mean[:channels]) / network.std[:channels]).flatten(1)


def narrowed(context: Context, features: Tensor) -> Tensor:
    """Averages adjacent features where there are too many to hold for every sample."""
    width = min(_MOST_FEATURES, max(64, _MOST_HELD // len(context.labels)))
    if features.shape[1] <= width:
        return features
    return adaptive_avg_pool1d(features.cpu(), width).to(features.device)  # MPS pools only in equal parts


def features_of(context: Context, network: Network) -> Tensor:
    """(N, D): the inputs where they serve, since no label has shaped them, and else the network's features."""

    def read(batch: Batch, output: Output) -> Tensor:
        return standardised(network, batch) if inputs_show_classes(context) else output.features

    table = None  # filled in place, since joining the batches would hold them twice
    for batch, output in context.outputs(network):
        features = narrowed(context, read(batch, output))
        table = features.new_empty(len(context.labels), features.shape[1]) if table is None else table
        table[batch.ids] = features
    assert table is not None
    return table


def predictor_option() -> Any:
    return part("predictor for cross_fit", "Gives the out-of-fold p.", kind=Predictor, formerly="clusters")


def cross_fitted(context: Context, network: Network, predictor: Predictor) -> Tensor:
    return context.cross_fit(features_of(context, network), predictor)


def p_for_varying_t(context: Context, logits: Tensor) -> Tensor:
    """Training gathers a network's features into clusters even where it errs, so only the inputs' count.

    Where the labels seem clean, a sharper p would only have T(x) take its errors for theirs. Sparse logits are
    too many for a mixture.
    """
    p, labels = logits.softmax(1), context.labels
    if not inputs_show_classes(context) or isinstance(p, SparseScores):
        return p
    posterior = Transition(likeliest_matrix(p, labels)).posterior_logits(logits, labels).softmax(1)
    return p if noise_rate_of(posterior, labels) < _NEARLY_CLEAN else sharpened(logits)


def sharpened(logits: Tensor) -> Tensor:
    """p made as sure as the classes are apart, by a Gaussian mixture over the logits.

    Under one T, labels that go wrong together can only show as doubt in p. Where the logits form separate
    clusters that doubt belongs to the labels, and goes. Where classes really overlap, p stays as it is.
    """
    on_cpu = logits.cpu()  # the solve is in float64
    mixture = mixture_logits(on_cpu - on_cpu.mean(1, keepdim=True), on_cpu.softmax(1), _MIXTURE_STEPS)
    return mixture.softmax(1).to(logits.device)


def likeliest_matrix(p: Tensor, labels: Tensor, steps: int = 30) -> Tensor:
    """The one T under which p @ T gives the labels the highest likelihood, by EM.

    It starts near the identity, and so stays there as far as p is too unsure to tell. Each class has one
    pseudo-count, mostly labelled right, so no entry is 0 and an absent class keeps its label.
    """
    (entries, columns), classes = columns_of(p.log(), labels), p.shape[1]
    logits = entries + columns.offsets(entries.new_zeros(classes))
    matrix = 0.8 * torch.eye(classes, device=p.device) + 0.2 / classes
    for _ in range(steps):
        matrix = columns.counted(posterior_of(logits, columns.evidence(matrix)), smoothing=0.2, agreeing=0.8)
    return matrix


def trusted(matrices: Tensor, batch: Batch, output: Output, held_out: Tensor | None) -> Transition:
    """The rows of T(x) that a held-out p bears out, without a gradient. With no such p, all of it."""
    if held_out is None:
        return Transition(matrices)
    return Transition(own_rows_only(matrices.detach(), p_of(batch, output, held_out)))


def p_of(batch: Batch, output: Output, held_out: Tensor) -> Tensor:
    """A sample that did not train is held out from the classifier itself."""
    return output.logits.detach().softmax(1) if batch.unseen else held_out[batch.ids]


def log_of(p: Tensor | None) -> Tensor | None:
    return None if p is None else p.clamp_min(1e-12).log()


def own_rows_only(matrices: Tensor, p: Tensor) -> Tensor:
    """T(x) in the row of the class that p is sure of, and the identity in the others.

    No label says anything about row k where class k does not occur. A fitted row there is an extrapolation,
    and tends to explain the labels as well as the right class does, so that the classifier merges the two.
    Where p is unsure, the labels cannot say which of its classes' rows they came from.
    """
    return torch.eye(p.shape[1], device=p.device).lerp(matrices, trust_in_rows(p).unsqueeze(2))


def trust_in_rows(p: Tensor) -> Tensor:
    """(B, K), from 0 to 1. Only one class of a sample can have any."""
    return ((p - _UNSURE) / (_SURE - _UNSURE)).clamp(0, 1)


def negative_log_likelihood(matrices: Tensor, p: Tensor, labels: Tensor) -> Tensor:
    """(...,): -ln (p @ T(x))[y], for (..., K, K) matrices."""
    columns = matrices.take_along_dim(labels[..., None, None], -1).squeeze(-1)
    return -(p * columns).sum(-1).clamp_min(1e-12).log()
