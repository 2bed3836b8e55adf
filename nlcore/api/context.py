"""What a method may know about its run, and the services that the engine offers it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from nlcore.api.batch import Batch, Output
from nlcore.api.network import Network
from nlcore.api.panel import Panel
from nlcore.api.predictors import Predictor
from nlcore.api.stage import Optimiser
from nlcore.api.transition import Transition


class Context(ABC):
    """`self.context` of an estimator, utilizer or strategy. The engine alone implements it."""

    classes: tuple[str, ...]
    labels: Tensor
    """(N,): the training samples' noisy labels, indexed by id."""
    unlabelled: Tensor = torch.zeros(0, dtype=torch.long)
    """(U,): the ids of samples that have no label. They follow the others', and train only if a strategy chooses
    them. In a batch their `trust` is 0, and their `labels` mean nothing."""
    input_shape: tuple[int, ...]
    """Such as (C, H, W) or (D,). `InputKind.of` tells its kind."""
    epochs: int
    """The length of the main stage."""
    batch_size: int
    optimiser: Optimiser
    """The run's own, from `train.*`."""
    has_validation: bool

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def last_validation_accuracy(self) -> float | None:
        """The model's agreement with the noisy validation labels after the latest epoch, if that was scored."""
        return None

    def share_of_epochs(self, share: float) -> int:
        """That share of the main stage's epochs, and at least one."""
        return max(1, round(share * self.epochs))

    @abstractmethod
    def new_network(self, outputs: int | None = None) -> Network:
        """Another network on the run's backbone, with K outputs by default. Keep it in a `state` field."""

    def reset(self, network: Network) -> None:
        """Give a network new starting weights."""
        network.load_state_dict(self.new_network(network.head.out_features).state_dict())

    @abstractmethod
    def outputs(self, network: Network, ids: Tensor | None = None) -> Iterator[tuple[Batch, Output]]:
        """A pass over these training samples, or all, in order: no augmentation, gradients or dropout."""

    def predict(self, network: Network, ids: Tensor | None = None) -> Tensor:
        """The logits of `outputs`, one row a sample."""
        return torch.cat([output.logits for _, output in self.outputs(network, ids)])

    def running_logits(self) -> Tensor:
        """(N, K): the running mean of ln p over the main stage's passes, for an estimator that `uses_dynamics`.

        It costs no pass. Late epochs count most, and a sample that none has predicted has zeros.
        """
        raise NotImplementedError

    @abstractmethod
    def cross_fit(self, features: Tensor, predictor: Predictor | str | None = None) -> Tensor:
        """(N, K): ln p of each training sample's clean class, from models that did not train on its label.

        `features` is (N, D), by id, on a scale where distance means something. The default predictor is a cheap
        one, which takes classes to be clusters. The features of a network that has memorised its labels still
        carry them.
        """

    @abstractmethod
    def panel(self, network: Network) -> Panel:
        """What the run's `--predictor` finds in the training and validation samples, as an audit would.

        It reads the inputs if `Panel.reads` them, or the pretrained features if the strategy `starts_frozen`, and is
        then fitted once a run. Else it reads the network's features. A method that calls this declares
        `uses_predictor`.
        """

    @abstractmethod
    def validation_hits(self, networks: Sequence[Network]) -> Tensor:
        """(V,): which noisy validation labels the networks' mean logits agree with.

        The predictor's network answers by the folds that did not see the sample.
        """

    @abstractmethod
    def validation_accuracy(self, networks: Sequence[Network]) -> float | None:
        """How often the networks' mean logits agree with the noisy validation labels, if there are any."""

    @abstractmethod
    def oracle_transition(self) -> Callable[[Tensor], Transition] | None:
        """The true T as a function of ids, if it is known. Getting it marks the run as an oracle."""

    @abstractmethod
    def oracle_noise_rate(self) -> float | None:
        """The share of labels that `--noise` meant to change. Getting one marks the run as an oracle."""

    def log(self, name: str, value: Tensor | float) -> None:  # noqa: B027
        """Record a number of the method's own. Its mean over the epoch joins the metrics, under that name."""

    def log_selection(self, ids: Tensor, kept: Tensor, scores: Tensor | None = None) -> None:  # noqa: B027
        """Record whose labels the method takes for right in this epoch, so that the truth can score it.

        `kept` is a mask over `ids`. `scores` rank them, with the likeliest to be right highest.
        """

    def log_predictions(self, ids: Tensor, logits: Tensor) -> None:  # noqa: B027
        """Add a training pass's predictions to their running mean, on which the list of wrong labels may rest.

        `Learner.loss` does so by itself. A strategy with a T and a loss of its own calls this.
        """

    @abstractmethod
    def note(self, message: str) -> None:
        """Tell the user something, such as an estimated noise rate. It is kept with the result."""

    @abstractmethod
    def warn(self, message: str) -> None:
        """Tell the user about a fallback. The same message is shown once, and kept with the result."""
