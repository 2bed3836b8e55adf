"""`estimator.safetensors`: what the estimators of a T(x) learned, and the facts that their `setup` read."""

from pathlib import Path
from typing import Any

import attrs
from torch import Tensor

from nlcore.store.snapshot import Snapshot, joined, parted
from nlcore.store.tensor_file import read_tensors, write_tensors


@attrs.frozen(eq=False)
class EstimatorFile:
    states: list[Snapshot]
    """One for each network."""
    labels: Tensor
    train: dict[str, Any]
    has_validation: bool

    def write(self, path: Path) -> None:
        values, tensors = joined({str(index): state for index, state in enumerate(self.states)})
        body = {"values": values, "train": self.train, "has_validation": self.has_validation}
        write_tensors(path, body, tensors | {"labels": self.labels})

    @classmethod
    def read(cls, path: Path) -> "EstimatorFile":
        body, tensors = read_tensors(path, "Restore it from a backup.")
        labels = tensors.pop("labels")
        return cls([*parted(body["values"], tensors).values()], labels, body["train"], body["has_validation"])
