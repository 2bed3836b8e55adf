import math
from typing import Literal

import attrs
import torch
from torch import Tensor
from torch.nn.functional import normalize

from nl_plugins.confidence import most_confident
from nl_plugins.held_out import (
    features_of,
    inputs_show_classes,
    likeliest_matrix,
    log_of,
    narrowed,
    p_for_varying_t,
    predictor_option,
    standardised,
    trusted,
)
from nl_plugins.transition_head import TransitionHead
from nlcore import (
    Batch,
    Estimator,
    Network,
    Output,
    Predictor,
    Transition,
    UsageError,
    WarmUp,
    option,
    row_chunks,
    state,
)

_MOST_CLASSES = 32  # for a head of K x K outputs
_FEWEST_FOR_A_CLASS = 20
_STANDARD_ERRORS = 3
_LEAST_GAIN = 0.005  # in log-likelihood a sample; the model's own errors can give about half of this


def variation_pays(q: Tensor, p: Tensor, labels: Tensor) -> bool:
    """Whether `q`, a held-out p @ T(x), predicts these labels better than one T does, and not by chance.

    Only its variation within a class is judged: both are first given that class's own shares of the labels.
    It counts at half its strength, as the head was fitted to less sure samples too, which vary more.
    """
    constant = p @ likeliest_matrix(p, labels)
    typical = p @ (p.T @ q / p.sum(0).clamp_min(1e-12).unsqueeze(1))
    varying = normalize(constant * (q / typical.clamp_min(1e-12)).sqrt(), p=1)
    gain = (varying / constant).gather(1, labels.unsqueeze(1)).clamp_min(1e-12).log()
    return bool(gain.mean() > (_STANDARD_ERRORS * gain.std() / math.sqrt(len(gain))).clamp_min(_LEAST_GAIN))


def with_dirichlet_prior(matrix: Tensor, sizes: Tensor) -> Tensor:
    """T with each class's mistakes drawn towards equal shares, as far as chance explains their differences.

    The shares get a symmetric Dirichlet prior, whose strength is the likeliest one for all rows together.
    With many classes, most entries rest on one mistake or none. `sizes` counts each class's samples.
    """
    classes = len(matrix)
    wrong = ~torch.eye(classes, dtype=torch.bool, device=matrix.device)
    shares = matrix[wrong].view(classes, -1)
    counts = (shares * sizes.unsqueeze(1)).cpu().double()
    seen = counts.round()  # the slivers that an unsure p leaves in every entry would pass for symmetric noise
    distinct, repeats = seen[seen > 0].unique(return_counts=True)

    def log_likelihood(strength: Tensor) -> float:
        whole = (classes - 1) * strength
        cells = repeats * ((distinct + strength).lgamma() - strength.lgamma())
        return float(cells.sum() - ((seen.sum(1) + whole).lgamma() - whole.lgamma()).sum())

    strength = max(torch.logspace(-4, 4, 25, dtype=torch.float64), key=log_likelihood)
    spread = normalize(counts + strength, p=1).float().to(matrix.device)
    return matrix.masked_scatter(wrong, spread * shares.sum(1, keepdim=True))


@attrs.define
class Crossfit(Estimator):
    """Fits T by likelihood against a p that did not train on the sample, and T(x) where the labels bear it out.

    p comes from its `predictor`, which by default takes classes to be clusters. It reads the inputs where they are
    features or tiny pictures, and else the features of a warmed-up network. A small head then learns T(x).
    The head is kept only if it predicts held-out labels better than one T does, on the more confident half of each
    class: there, a mismatch is the label's and not the model's. In T(x), only the class that p is sure
    of has a learned row, and the others have the identity's.

    Beyond 32 classes, or below 20 samples a class, there is always one T.
    """

    tolerance = 0.1
    frozen = True

    varies: Literal["auto", "never", "always"] = option(
        "auto", "Whether T depends on the sample. With auto, held-out labels decide."
    )
    predictor: Predictor = predictor_option()
    matrix: Tensor | None = state()
    """The one T, if that is the answer."""
    p: Tensor | None = state()
    head: TransitionHead | None = state()
    encoder: Network | None = state()
    """The network as the warm-up left it, so that T(x) does not drift with the classifier."""

    @property
    def per_sample(self) -> bool:
        return self.head is not None and self.matrix is None

    def setup(self) -> None:
        context, classes = self.context, self.context.num_classes
        fits = classes <= _MOST_CLASSES and len(context.labels) >= _FEWEST_FOR_A_CLASS * classes
        if self.varies == "always" and not fits:
            raise UsageError(
                f"crossfit.varies=always needs at most {_MOST_CLASSES} classes, and {_FEWEST_FOR_A_CLASS} "
                "samples for each. Use crossfit.varies=auto."
            )
        if self.varies == "never" or not fits:
            return
        width = math.prod(context.input_shape)
        if not inputs_show_classes(context):
            self.encoder = context.new_network()
            width = self.encoder.width
        self.head = TransitionHead(narrowed(context, torch.zeros(1, width)).shape[1], classes)

    def warm_up(self) -> WarmUp | None:
        return None if inputs_show_classes(self.context) else WarmUp()

    def after_warm_up(self) -> None:
        network, labels = self.learner.network, self.context.labels
        features = features_of(self.context, network)
        logits = self.context.cross_fit(features, self.predictor)
        if self.head:
            p = p_for_varying_t(self.context, logits)
            q, sure = self.head.fit(features, p, labels), most_confident(logits.softmax(1), 0.5)
            if self.varies == "always" or variation_pays(q[sure], p[sure], labels[sure]):
                self.p = p
                if self.encoder:
                    self.encoder.load_state_dict(network.state_dict())
                return
        self.p = logits.exp()
        sizes = torch.stack([self.p[rows].sum(0) for rows in row_chunks(*logits.shape)]).sum(0)
        self.matrix = with_dirichlet_prior(likeliest_matrix(self.p, labels), sizes)

    def held_out_logits(self) -> Tensor | None:
        return log_of(self.p)

    @torch.no_grad()
    def transition(self, batch: Batch, output: Output) -> Transition:
        if self.matrix is not None:
            return Transition(self.matrix)
        if self.p is None:  # nothing is fitted yet
            return Transition(torch.eye(self.context.num_classes, device=batch.ids.device))
        assert self.head
        features = (
            self.encoder.features(batch.inputs) if self.encoder else standardised(self.learner.network, batch)
        )
        return trusted(self.head(narrowed(self.context, features)), batch, output, self.p)
