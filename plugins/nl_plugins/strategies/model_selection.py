import math
from collections.abc import Collection, Mapping

import attrs
import torch
from attrs.validators import ge, lt
from torch import Tensor
from torch.nn.functional import cross_entropy

from nl_plugins.estimators.panel import PanelEstimator
from nl_plugins.maths.ranks import median_margin
from nl_plugins.strategies.shared import with_feature_dropout
from nl_plugins.utilizers.posterior import Posterior
from nlcore import Batch, InputKind, Network, Panel, Strategy, Trainable, option, rows_that_fit, state

_PANEL, _BOTH, _NETWORK, _PLAIN = "the panel", "the panel with the network", "the network", "plain training"
_MANY_HELD_OUT = 2000  # held-out labels, on which a point of agreement stands out from chance
_WIDTH_FOR_DROPOUT = 256


def lead(own: Tensor, other: Tensor) -> float:
    """How many more held-out labels `own` agrees with, in standard errors of the paired difference."""
    return float(own.sum() - other.sum()) / math.sqrt(max(1, int((own != other).sum())))


def has_symmetric_noise(panel: Panel) -> bool:
    """Other mistakes may follow the inputs, and then agreement flatters a model that copies them."""
    return panel.transition.is_symmetric


def winner_of(hits: Mapping[str, Tensor], preferred: str, needed: float) -> str:
    """The preferred candidate, unless another is ahead of it by more than that many standard errors."""
    ahead = [name for name in hits if lead(hits[name], hits[preferred]) > needed]
    return max(ahead, key=lambda name: int(hits[name].sum()), default=preferred)


@attrs.define
class ModelSelection(Strategy):
    """Held-out noisy labels choose among the panel, a network, the two together, and plain training.

    The panel is the run's `--predictor`: by default the audit's stacked ensemble. The network trains with the
    estimator `panel` and the utilizer `posterior`, unless others are named. The panel is preferred, and
    with 2,000 held-out labels the panel and the network together are. Another candidate must be ahead of that
    one by more than chance. The run says which won, and by how much. Where the panel reads the inputs, it
    learns from unlabelled samples too, and the network learns the panel's p of them.
    """

    options_section = "auto"
    utilizer = "optional"
    uses_predictor = True

    panel: bool = option(
        True,
        "Whether the panel may be the model. Naming a backbone that trains, or another pair, rules it out.",
    )
    mixing: float = option(4.0, "The alpha of mixup, by which the network trains. 0 is off.", ge(0))
    thinning: float = option(
        0.2, "Feature dropout: the share of features that a batch loses; less below 256.", ge(0), lt(1)
    )
    plain: Network | None = state()
    suggested: Tensor | None = state()
    """The panel's ln p of the unlabelled samples."""
    winner: str = state(_NETWORK)

    def implies(self, facts: Collection[str]) -> Mapping[str, object]:
        pair = {"run.estimator": "estimator of auto", "run.utilizer": "utilizer of auto"}
        return ({} if "utilizer" in facts else pair) | ({"auto.panel": False} if "backbone" in facts else {})

    def recipe(self) -> dict[str, object]:
        return {"validation.keep": "last", "train.lr": 3e-3, "train.weight_decay": 0.2}

    def length(self, count: int, shape: tuple[int, ...]) -> float:
        return 1.5

    def setup(self) -> None:
        self.plain = self.context.new_network() if self.context.has_validation else None

    def trains(self) -> list[Trainable]:
        # Without mixup it needs the gentler settings that plain training has by default.
        own = self.context.optimiser
        gentler = attrs.evolve(own, lr=own.lr / 3, weight_decay=2.5 * own.weight_decay)
        return [Trainable(self.plain, gentler)] if self.plain else []

    def choose_samples(self, ids: Tensor) -> Tensor:
        context, chosen = self.context, super().choose_samples(ids)
        if not (len(context.unlabelled) and Panel.reads(context.input_shape)):
            return chosen
        if self.suggested is None:
            self.suggested = context.panel(self.learners[0].network).unlabelled
        return torch.cat([chosen, context.unlabelled[torch.randperm(len(context.unlabelled))[: len(ids)]]])

    def loss(self, batch: Batch) -> Tensor:
        if batch.trust is None or self.suggested is None:
            return self._labelled_loss(batch)
        labelled, others = batch[batch.trust > 0], batch[batch.trust == 0]
        loss = len(labelled) * self._labelled_loss(labelled) if len(labelled) else 0
        if len(others):
            logits = self.learners[0].network(self._with_dropout(others.inputs)).logits
            targets = self.suggested[others.ids - len(self.context.labels)].softmax(1)
            loss = loss + cross_entropy(logits, targets, reduction="sum")
        return torch.as_tensor(loss) / len(batch)

    def _labelled_loss(self, batch: Batch) -> Tensor:
        plain = cross_entropy(self.plain(batch.inputs).logits, batch.labels) if self.plain else 0
        (learner,) = self.learners
        # An estimator that is still learning needs samples as they are, and texts cannot be mixed.
        if (learner.estimator and not learner.estimator.frozen) or not batch.inputs.is_floating_point():
            return learner.loss(batch, learner.network(batch.inputs)) + plain
        partners = batch[torch.arange(len(batch), device=batch.ids.device).roll(1)]
        share = float(torch.distributions.Beta(self.mixing, self.mixing).sample()) if self.mixing else 0
        output = learner.network(self._with_dropout(batch.inputs.lerp(partners.inputs, share)))
        return learner.loss(batch, output).lerp(learner.loss(partners, output), share) + plain

    def _with_dropout(self, inputs: Tensor) -> Tensor:
        if InputKind.of(self.context.input_shape).name != "features":
            return inputs
        # Many features make wrong labels easy to memorise. Among few, each may be the one that matters.
        share = self.thinning * min(1, inputs.shape[1] / _WIDTH_FOR_DROPOUT)
        return with_feature_dropout(inputs, self.learners[0].network.mean, share)

    def _candidates(self) -> dict[str, list[Network]]:
        (learner,) = self.learners
        # Were the panel to win, an estimator or a utilizer that the user named would count for nothing.
        own_pair = isinstance(learner.estimator, PanelEstimator) and isinstance(learner.utilizer, Posterior)
        network = learner.network
        panel = self.context.panel(network).network if self.panel and own_pair else None
        with_panel = {_PANEL: [panel], _BOTH: [panel, network]} if panel else {}
        return with_panel | {_NETWORK: [network]} | ({_PLAIN: [self.plain]} if self.plain else {})

    @torch.no_grad()
    def after_training(self) -> None:
        context, network = self.context, self.learners[0].network
        if (panel := context.panel(network)).network:
            # Mixup leaves a network underconfident, so it is scaled to the panel's median margin.
            some = torch.arange(len(context.labels))[rows_that_fit(*panel.logits.shape)]
            factor = median_margin(panel.logits[some]) / median_margin(context.predict(network, some))
            for parameter in network.head.parameters():
                parameter.mul_(factor)
        hits = {
            name: context.validation_hits(networks)[panel.uncopied]
            for name, networks in self._candidates().items()
        }
        count = len(hits[_NETWORK])
        preferred = _NETWORK if _PANEL not in hits else _BOTH if count >= _MANY_HELD_OUT else _PANEL
        needed = 2 if count < _MANY_HELD_OUT else 1 if has_symmetric_noise(panel) else 3
        self.winner = preferred if panel.taught else winner_of(hits, preferred, needed)
        self._report(panel, hits)

    def _report(self, panel: Panel, hits: Mapping[str, Tensor]) -> None:
        context, count = self.context, len(hits[_NETWORK])
        members = sorted(panel.shares.items(), key=lambda member: -member[1])
        shares = ", ".join(f"{name} {share:.0%}" for name, share in members)
        makeup = f" In the panel: {shares}." if shares and self.winner in (_PANEL, _BOTH) else ""
        scores = ", ".join(f"{name} {each.float().mean():.1%}" for name, each in hits.items())
        grounds = (
            f"Agreement with {count:,} held-out labels: {scores}."
            if count
            else "No labels were held out to select by."
        )
        if panel.taught:
            grounds = (
                "Reviews recalibrated it, so noisy labels, which favour their own mistakes, do not choose."
            )
        note = f"The model is {self.winner.replace(_PLAIN, 'the plain one')}. {grounds}{makeup}"
        context.note(note if panel.shares else note.replace(_PANEL, "the predictor"))
        if self.winner == _PLAIN:
            context.warn(
                "The method trails plain training on held-out labels, so the plain network is the model. It "
                "corrects nothing: review the flagged labels, and train again with --labels."
            )

    def predictors(self) -> list[Network]:
        return [self.learners[0].network] if self.winner == _NETWORK else self._candidates()[self.winner]

    def delivered(self) -> str:
        return "the plain network" if self.winner == _PLAIN else self.winner
