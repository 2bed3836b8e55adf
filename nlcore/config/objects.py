"""A caller's own `Data` or `nn.Module`, as plugins. Stored configs call them by these classes' names."""

import copy
from typing import Any

import attrs
import torch
from torch import nn

from nlcore.api import Backbone, Data, DataSource, InputSpec, KeepsLayout, Network, evaluating


@attrs.define
class Arrays(DataSource):
    data: Data = attrs.field(init=False, default=None)

    def load(self) -> Data:
        test = self.data.test and self.data.test.with_checksums()
        return attrs.evolve(self.data, train=self.data.train.with_checksums(), test=test)


@attrs.define
class Module(Backbone):
    """Each network starts as a copy of the module, and it gets its inputs unnormalised."""

    module: nn.Module = attrs.field(init=False, default=None)

    def input_spec(self, shape: tuple[int, ...]) -> InputSpec:
        return InputSpec(shape, mean=[0.0] * shape[0], std=[1.0] * shape[0])

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        return KeepsLayout(copy.deepcopy(self.module).cpu())

    def classifier(self, network: Network) -> nn.Module:
        """nl's head is folded into the module's own, if that is the linear layer that gives its logits."""
        module, head = network.backbone.get_submodule("module"), network.head
        last = _last_layer(module, network.shape, head.out_features)
        if last is None:
            return nn.Sequential(module, nn.Flatten(), head)
        with torch.no_grad():
            last.bias.copy_(head(last.bias))
            last.weight.copy_(head.weight @ last.weight)
        return module


def _last_layer(module: nn.Module, shape: tuple[int, ...], classes: int) -> nn.Linear | None:
    """The one whose output, whatever it is, becomes the module's."""
    probe = torch.linspace(-100, 100, 2 * classes).view(2, classes)
    for layer in module.modules():
        if isinstance(layer, nn.Linear) and layer.out_features == classes and layer.bias is not None:
            hook = layer.register_forward_hook(
                lambda _, __, output: probe.clone() if output.ndim == 2 else None
            )
            with hook, evaluating(module):
                if module(torch.zeros(2, *shape)).equal(probe):
                    return layer
    return None


def is_frame(value: object) -> bool:
    """A DataFrame of pandas or Polars, or an Arrow table."""
    return hasattr(type(value), "columns") and hasattr(value, "shape")


def is_hf_dataset(value: object) -> bool:
    return type(value).__module__.startswith("datasets.") and hasattr(value, "column_names")


def as_list_if_column(values: Any) -> Any:
    """A Hugging Face dataset's column is lazy, and no array."""
    return (
        [*values] if type(values).__module__.startswith("datasets.") and not is_hf_dataset(values) else values
    )
