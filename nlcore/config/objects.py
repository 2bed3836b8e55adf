"""A caller's own `Data` or `nn.Module`, as plugins. Stored configs call them by these classes' names."""

import copy

import attrs
from torch import nn

from nlcore.api import Backbone, Data, DataSource, InputSpec, KeepsLayout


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


def is_frame(value: object) -> bool:
    """A DataFrame of pandas or Polars, or an Arrow table."""
    return hasattr(type(value), "columns") and hasattr(value, "shape")
