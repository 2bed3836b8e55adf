import attrs
import torch
from attrs.validators import ge, gt, lt
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from nl_plugins.maths.ranks import margins, median_margin
from nl_plugins.strategies.shared import with_feature_dropout
from nlcore import Batch, Epoch, InputKind, Network, Strategy, Trainable, Transition, option, state

_RAREST_SHARE = 0.25
_HARMLESS_DOUBT = 0.1
_FEW_SAMPLES, _FEW_FOR_A_CLASS = 5000, 500
_FIRST_MARGIN, _BOLD_MARGIN = 5.0, 8.0  # between a typical sample's two largest logits


def first_logits(logits: Tensor) -> Tensor:
    """Logits of the clean class, from a network that has only learned the noisy labels' distribution q.

    Each class has a typical q, and a sample belongs to the class whose typical q is most like its own. That
    holds even where a wrong label outvotes the right one, which an argmax of q would take for the truth.
    """
    q = logits.softmax(1)
    groups = (q / q.mean(0).clamp_min(1e-12)).argmax(1)
    typical = torch.eye(q.shape[1], device=q.device).index_add_(0, groups, q) + 1e-3
    similarity = q @ (typical / typical.sum(1, keepdim=True)).log().T
    return similarity * (_FIRST_MARGIN / median_margin(similarity))


def above_mean_margin(logits: Tensor) -> Tensor:
    """Which predictions are at least as sure as is usual for their class. There, a mismatch is the label's."""
    guesses, margin = logits.argmax(1), margins(logits)
    usual = guesses.bincount(margin) / guesses.bincount()
    return margin >= usual[guesses]


def doubt(logits: Tensor, labels: Tensor) -> float:
    """The share of agreement that is lost beyond the confident predictions. The model errs there, or the labels."""
    agrees = (logits.argmax(1) == labels).float()
    return float((1 - agrees.mean() / agrees[above_mean_margin(logits)].mean().clamp_min(1e-6)).clamp(0, 1))


def counted(logits: Tensor, labels: Tensor) -> Tensor:
    """T from the predictions. No mistake is impossible, and a class that is never predicted keeps its label."""
    return Transition.counted(logits.argmax(1), labels, logits.shape[1], smoothing=0.5, agreeing=1).matrix


def posterior(logits: Tensor, labels: Tensor, matrix: Tensor) -> Tensor:
    return Transition(matrix).posterior_logits(logits, labels).softmax(1)


@attrs.define
class Recount(Strategy):
    """Trains towards each sample's posterior, which is proportional to p_k(x) T[k, y], as in EM.

    The first epochs train on the labels. Before each later one, T is counted from the predictions against
    the labels, and the posterior becomes the target. Rare labels are repeated, so that their classes are not
    voted away. It gives T and a ranked list of wrong labels.

    The doubt is how much less often the predictions match the labels than the more confident ones do. A careful
    network blames itself for that, and keeps part of each label. A bold one blames the labels: it sharpens
    its predictions, and trains with features left out. On images the network is careful, and predicts by a
    moving average of its weights. On features both train, and the held-out noisy labels choose.

    `auto` stands for it on inputs that a network learns itself.
    """

    utilizer = "unused"

    start: float = option(0.15, "The share of the epochs that trains on the labels as given.", gt(0), lt(1))
    sharpening: float = option(
        5.0, "On features: the bold network raises p to at least 1 + this x the doubt.", ge(0)
    )
    caution: float = option(5.0, "The label's share of a careful target is this x (the doubt - 0.1).", ge(0))
    dropout: float | None = option(
        None, "On features: the share that a bold batch goes without; D / 800, up to 0.5.", ge(0), lt(1)
    )
    average: Network | None = state()
    rival: Network | None = state()
    """On features, the careful network. The learner's own is the bold one."""
    targets: list[Tensor] | None = state()
    matrices: list[Tensor] | None = state()
    leader: int = state(0)

    def recipe(self) -> dict[str, object]:
        return {"validation.keep": "last"}

    def length(self, count: int, shape: tuple[int, ...]) -> float:
        # Many tiny colour pictures are learned from scratch, slowly, and until then p can correct nothing.
        slow = (
            count >= 10_000 and InputKind.of(shape).name == "images" and shape[0] > 1 and max(shape[1:]) <= 64
        )
        return 3 if slow else 1.5

    @property
    def _students(self) -> list[Network]:
        return [self.learners[0].network, *([self.rival] if self.rival else [])]

    @property
    def _given_features(self) -> bool:
        return InputKind.of(self.context.input_shape).name == "features"

    def _is_bold(self, network: Network) -> bool:
        return self._given_features and network is self.learners[0].network

    def setup(self) -> None:
        if not self._given_features:
            self.average = self.context.new_network()
        elif self.context.has_validation:
            self.rival = self.context.new_network()

    def after_warm_up(self) -> None:
        for copy in filter(None, (self.average, self.rival)):
            copy.load_state_dict(self.learners[0].network.state_dict())

    def trains(self) -> list[Trainable]:
        # The average gets no gradient. Listing it makes all processes agree on its BatchNorm statistics.
        return [Trainable(network) for network in (self.average, self.rival) if network]

    def choose_samples(self, ids: Tensor) -> Tensor:
        labels = self.context.labels[ids].to(ids.device)
        counts = labels.bincount()
        repeats = (_RAREST_SHARE * len(ids) / counts.count_nonzero() / counts.clamp_min(1)).ceil().long()
        return ids.repeat_interleave(repeats[labels])

    def before_epoch(self, epoch: Epoch) -> None:
        if epoch.index < self.context.share_of_epochs(self.start):
            return
        labels, first = self.context.labels, self.targets is None
        self.targets, self.matrices = [], []
        for student in self._students:
            logits = self.context.predict(self.average or student)
            logits = first_logits(logits) if first else logits
            self.matrices.append(counted(logits, labels))
            self.targets.append(self._target(logits, labels, self._is_bold(student)))
        if self.rival:
            scores = [self.context.validation_accuracy([student]) or 0 for student in self._students]
            self.leader = scores.index(max(scores))

    def _target(self, logits: Tensor, labels: Tensor, bold: bool) -> Tensor:
        lost = doubt(logits, labels)
        if bold:
            # A short run on few samples stays unsure of everything, and would keep its wrong labels.
            power = max(1 + self.sharpening * lost, _BOLD_MARGIN / median_margin(logits))
            # Few samples are soon memorised. Their more confident predictions repeat the labels, and show no noise.
            few = len(labels) < min(_FEW_SAMPLES, _FEW_FOR_A_CLASS * logits.shape[1])
            rows = slice(None) if few else above_mean_margin(logits)
            return posterior(power * logits, labels, counted(logits[rows], labels[rows]))
        given, kept = one_hot(labels, logits.shape[1]).float(), self.caution * (lost - _HARMLESS_DOUBT)
        return posterior(logits, labels, counted(logits, labels)).lerp(given, min(1, max(0, kept)))

    def loss(self, batch: Batch) -> Tensor:
        if self.average:
            self.average.follow(self.learners[0].network, min(1, 2 * len(batch) / len(self.context.labels)))
        losses = []
        for index, student in enumerate(self._students):
            logits = student(
                self._with_dropout(batch.inputs) if self._is_bold(student) else batch.inputs
            ).logits
            losses.append(
                cross_entropy(logits, self.targets[index][batch.ids] if self.targets else batch.labels)
            )
            if index == self.leader:
                self.context.log_predictions(batch.ids, logits)
        return torch.stack(losses).sum()

    def _with_dropout(self, inputs: Tensor) -> Tensor:
        # Many features make wrong labels easy to memorise. Among few, each may be the one that matters.
        share = min(0.5, inputs.shape[1] / 800) if self.dropout is None else self.dropout
        return with_feature_dropout(inputs, self.learners[0].network.mean, share)

    def predictors(self) -> list[Network]:
        return [self._students[self.leader]]

    def transition(self) -> Transition | None:
        return Transition(self.matrices[self.leader]) if self.matrices else None
