import math
from collections.abc import Collection, Mapping

import attrs
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.modules.batchnorm import _BatchNorm

from nl_plugins.estimators.dynamics import DynamicsEstimator
from nl_plugins.maths.minimising import minimise
from nl_plugins.strategies.model_selection import has_symmetric_noise, lead
from nl_plugins.strategies.online_em import OnlineEm
from nl_plugins.utilizers.posterior import Posterior
from nlcore import Batch, Network, Optimiser, option, state

_MOST_FOR_HEAD = 20_000  # samples
_USUAL_WEIGHT = 0.05  # the root mean square that the backbones' rates suit
_LOGIT_SPREAD = 4.0  # of a Gaussian prior; without one, a head on few samples would leave tuning no gradient


def fit_head(head: nn.Linear, features: Tensor, targets: Tensor) -> None:
    """Logistic regression towards soft targets, in place."""
    centre = features.mean(0)
    length = (features - centre).norm(dim=1).mean().clamp_min(1e-6)
    scaled = (features - centre) * (_LOGIT_SPREAD / length)
    weights, bias = torch.zeros_like(head.weight), torch.zeros_like(head.bias)

    def loss() -> Tensor:
        return cross_entropy(scaled @ weights.T + bias, targets) + weights.square().sum() / (2 * len(targets))

    minimise(loss, weights, bias)
    with torch.no_grad():
        head.weight.copy_(weights * (_LOGIT_SPREAD / length))
        head.bias.copy_(bias - head.weight @ centre)


def batch_norms(network: nn.Module) -> list[nn.Module]:
    return [layer for layer in network.modules() if isinstance(layer, _BatchNorm)]


def weight_rms(network: nn.Module) -> float:
    """Of its matrices and kernels."""
    weights = [weight.detach() for weight in network.parameters() if weight.ndim > 1]
    return math.sqrt(sum(float(each.square().sum()) for each in weights) / sum(map(torch.numel, weights)))


@attrs.define
class FineTune(OnlineEm):
    """Fine-tunes a pretrained network from the frozen model's answer, as TURN (Ahn et al., 2024) does.

    The run's predictor is first fitted to the frozen features, as under `--freeze`. The head starts as a logistic
    regression of its posterior, and BatchNorm keeps its pretrained statistics, so the network starts at the frozen
    model's answer. It then trains with the estimator `dynamics`, which starts from the predictor, and the utilizer
    `posterior`, unless others are named.
    The frozen model is kept, with its T and its list of wrong labels, unless the tuned one agrees with more held-out
    labels, by more than chance.
    """

    uses_predictor = True
    starts_frozen = True

    may_stay_frozen: bool = option(True, "Keep the frozen model, unless the tuned one beats it.")
    scale_lr: bool = option(
        False,
        "Under BatchNorm, multiply the rate by the weights' root mean square over 0.05. On unless a rate is given.",
    )
    stays_frozen: bool = state(False)

    def implies(self, facts: Collection[str]) -> Mapping[str, object]:
        return {**super().implies(facts), "fine-tune.scale_lr": "lr" not in facts}

    def _pair_options(self) -> dict[str, object]:
        return {"dynamics.from_predictor": True}

    def recipe(self) -> dict[str, object]:
        return {"validation.keep": "last", "train.warmup_epochs": 0}

    def length(self, count: int, shape: tuple[int, ...]) -> float:
        return 0.2  # it starts near its goal

    def optimiser_of(self, network: Network) -> Optimiser | None:
        """BatchNorm leaves the weights' size free, and Adam's steps do not follow it."""
        if not (self.scale_lr and batch_norms(network)):
            return None
        own = self.context.optimiser
        return attrs.evolve(own, lr=own.lr * weight_rms(network.backbone) / _USUAL_WEIGHT)

    def after_warm_up(self) -> None:
        context, network = self.context, self.learners[0].network
        panel, ids = context.panel(network), torch.randperm(len(context.labels))[:_MOST_FOR_HEAD]
        features, targets = [], []
        for batch, output in context.outputs(network, ids):
            features.append(output.features)
            targets.append(panel.transition.posterior_logits(panel.logits[batch.ids], batch).softmax(1))
        fit_head(network.head, torch.cat(features), torch.cat(targets))

    def loss(self, batch: Batch) -> Tensor:
        # The batch's own statistics would give other features than those that the head was fitted to.
        for layer in batch_norms(self.learners[0].network):
            layer.eval()
        return super().loss(batch)

    def after_training(self) -> None:
        context, (learner,) = self.context, self.learners
        panel = context.panel(network := learner.network)
        # Were the frozen model kept, an estimator or a utilizer that the user named would count for nothing.
        own_pair = isinstance(learner.estimator, DynamicsEstimator) and isinstance(
            learner.utilizer, Posterior
        )
        if not (self.may_stay_frozen and own_pair and panel.network):
            return
        tuned, frozen = (context.validation_hits([each])[panel.uncopied] for each in (network, panel.network))
        if not len(tuned):
            context.note(
                "The model is the tuned network. No labels were held out to compare it with the frozen one."
            )
            return
        needed = 1 if has_symmetric_noise(panel) else 2
        self.stays_frozen = lead(tuned, frozen) <= needed
        context.note(
            f"The model is the {'frozen' if self.stays_frozen else 'tuned'} one. Agreement with {len(tuned):,} "
            f"held-out labels: frozen {frozen.float().mean():.1%}, tuned {tuned.float().mean():.1%}."
        )

    def predictors(self) -> list[Network]:
        network = self.learners[0].network
        return [(self.stays_frozen and self.context.panel(network).network) or network]

    def delivered(self) -> str:
        return "the panel on the frozen network" if self.stays_frozen else "the tuned network"
