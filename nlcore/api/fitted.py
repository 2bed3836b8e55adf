"""The models that predictors and ensemble members leave behind, which nl stores with a run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from nlcore.api.batch import Output
from nlcore.api.network import Encoder, Network


class FittedModel(nn.Module):
    """Maps (B, D) features to (B, K) scores. A subclass writes `forward`, and reads its parts as attributes.

    nl stores the parts and the class's module and name, and later calls the class with the same keywords. It stores
    the weights of layers too, which an `__init__` of your own makes from those parts.

    Example:
        class Centroids(FittedModel):
            def forward(self, features):
                return -torch.cdist(features, self.means)

        model = Centroids(means=means)
    """

    def __init__(self, **parts: "Tensor | FittedModel | Sequence[FittedModel]") -> None:
        super().__init__()
        for name, part in parts.items():
            if isinstance(part, Tensor):
                self.register_buffer(name, part.detach().clone(memory_format=torch.contiguous_format))
            elif isinstance(part, FittedModel):
                self.add_module(name, part)
            elif isinstance(part, Sequence) and all(isinstance(each, FittedModel) for each in part):
                self.add_module(name, nn.ModuleList(part))
            else:
                raise TypeError(
                    f"The part '{name}' of {type(self).__name__} is a {type(part).__name__}, which cannot be stored. "
                    "Give a tensor, a FittedModel or a list of FittedModels, and make layers in its __init__."
                )

    @property
    def training_values(self) -> str | None:
        """What it keeps of single training samples, in words. `nl export` says so."""
        return None

    if TYPE_CHECKING:

        def __call__(self, features: Tensor) -> Tensor: ...


class Supplement(FittedModel):
    """Features that were fitted to the training inputs, and go beside a frozen backbone's."""

    @property
    def width(self) -> int:
        """How many it adds."""
        raise NotImplementedError

    @property
    def table_columns(self) -> int:
        """How many of those, counted from the last, are a table's columns."""
        return 0

    def joined(self, backbone: nn.Module, inputs: Tensor, features: Tensor) -> Tensor:
        """The backbone's features of a batch of inputs, and then its own."""
        raise NotImplementedError


class FittedNetwork(Network):
    """A predictor's model in a network's place. It has no head, and its features are its logits."""

    backbone: nn.Sequential

    def __init__(self, model: FittedModel, shape: tuple[int, ...]) -> None:
        Encoder.__init__(self, nn.Sequential(nn.Flatten(), model), shape)

    @property
    def model(self) -> nn.Module:
        return self.backbone[1]

    def forward(self, inputs: Tensor) -> Output:
        logits: Tensor = self.backbone(inputs)
        return Output(logits, logits)
