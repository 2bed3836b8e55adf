import attrs
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.optim.swa_utils import update_bn

from nl_plugins.estimators.dynamics import DynamicsEstimator
from nl_plugins.maths.minimising import minimise
from nl_plugins.strategies.model_selection import has_symmetric_noise, lead
from nl_plugins.strategies.online_em import OnlineEm
from nl_plugins.utilizers.posterior import Posterior
from nlcore import Network, option, state

_MOST_FOR_HEAD, _FOR_BATCH_NORM = 20_000, 512  # samples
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


@attrs.define
class FineTune(OnlineEm):
    """Fine-tunes a pretrained network from the frozen model's answer, as TURN (Ahn et al., 2024) does.

    The run's predictor is first fitted to the frozen features, as under `--freeze`. The head starts as a logistic
    regression of its posterior, so that no random head disturbs the pretrained weights. The network then trains with
    the estimator `dynamics`, which starts from the predictor, and the utilizer `posterior`, unless others are named.
    The frozen model is kept, with its T and its list of wrong labels, unless the tuned one agrees with more held-out
    labels, by more than chance.
    """

    uses_predictor = True
    starts_frozen = True

    may_stay_frozen: bool = option(True, "Keep the frozen model, unless the tuned one beats it.")
    stays_frozen: bool = state(False)

    def _pair_options(self) -> dict[str, object]:
        return {"dynamics.from_predictor": True}

    def recipe(self) -> dict[str, object]:
        return {"validation.keep": "last", "train.warmup_epochs": 0}

    def length(self, count: int, shape: tuple[int, ...]) -> float:
        return 0.2  # it starts near its goal

    def after_warm_up(self) -> None:
        context, network = self.context, self.learners[0].network
        panel, ids = context.panel(network), torch.randperm(len(context.labels))[:_MOST_FOR_HEAD]
        self._adapt_batch_norm(network, ids[:_FOR_BATCH_NORM])
        features, targets = [], []
        for batch, output in context.outputs(network, ids):
            features.append(output.features)
            targets.append(panel.transition.posterior_logits(panel.logits[batch.ids], batch).softmax(1))
        fit_head(network.head, torch.cat(features), torch.cat(targets))

    def _adapt_batch_norm(self, network: Network, ids: Tensor) -> None:
        """Training normalises by these inputs' statistics, so the head must be fitted under those."""
        if any(name.endswith("running_mean") for name, _ in network.named_buffers()):
            update_bn([batch.inputs for batch, _ in self.context.outputs(network, ids)], network)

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
