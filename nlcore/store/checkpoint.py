"""A run at the end of an epoch, as named tensors plus JSON."""

from pathlib import Path
from typing import Any

import attrs

from nlcore.store.snapshot import Snapshot
from nlcore.store.tensor_file import read_tensors, write_tensors


@attrs.define
class Progress:
    """Where a run stands, and what it has recorded."""

    stage: str | None = None
    epochs_done: int = 0
    seconds: float = 0.0
    metrics: list[dict[str, Any]] = attrs.Factory(list)
    notes: list[str] = attrs.Factory(list)
    warnings: list[str] = attrs.Factory(list)
    oracles: list[str] = attrs.Factory(list)
    chosen_epoch: int | None = None
    chosen_by: str | None = None
    test_accuracy_last: float | None = None


@attrs.frozen
class Checkpoint:
    fingerprint: int
    config: dict[str, Any]
    progress: Progress
    parts: dict[str, Snapshot]
    """`state`, `optimisers` and, once an epoch has been scored, `kept` and `selection`."""

    def write(self, path: Path) -> None:
        tensors = {
            f"{part}/{name}": tensor
            for part, snapshot in self.parts.items()
            for name, tensor in snapshot.tensors.items()
        }
        values = {part: snapshot.values for part, snapshot in self.parts.items()}
        progress = attrs.asdict(self.progress)
        body = {"data": self.fingerprint, "config": self.config, "progress": progress, "values": values}
        write_tensors(path, body, tensors)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        body, tensors = read_tensors(path, "Restore this checkpoint, or delete it to start the run again.")
        parts = {part: Snapshot({}, values) for part, values in body["values"].items()}
        for key, tensor in tensors.items():
            part, _, name = key.partition("/")
            parts[part].tensors[name] = tensor
        return cls(body["data"], body["config"], Progress(**body["progress"]), parts)
