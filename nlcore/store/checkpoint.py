"""A run at the end of an epoch, as named tensors plus JSON."""

from pathlib import Path
from typing import Any

import attrs

from nlcore.migrations.checkpoints import upgrade_checkpoint
from nlcore.store.snapshot import Snapshot, joined, parted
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
    work_between_stages: int = 0
    """As `Hardware.work` counts it. Each epoch's own is in `metrics`."""
    tracker_ids: dict[str, str] = attrs.Factory(dict)
    options: dict[str, str] = attrs.Factory(dict)
    """Those that were set in place of their defaults, which a stored config no longer shows."""


@attrs.frozen
class Origin:
    """What a run began with, beyond its training data and its config."""

    reviews: int
    scoring: int
    """Checksums, as `Splits` gives them."""
    weights: str | None
    """The checksum of a pretrained backbone."""
    backbone_state: dict[str, Any]
    versions: dict[str, str]

    @property
    def revision(self) -> str | None:
        """Of the pretrained weights, if the backbone keeps it in a state field of that name."""
        return self.backbone_state.get("backbone.revision")


@attrs.frozen
class Checkpoint:
    fingerprint: int
    config: dict[str, Any]
    progress: Progress
    parts: dict[str, Snapshot]
    """`state`, `optimisers` and, once an epoch has been scored, `kept` and `selection`."""
    origin: Origin | None = None

    def write(self, path: Path) -> None:
        values, tensors = joined(self.parts)
        progress = attrs.asdict(self.progress)
        body = {"data": self.fingerprint, "config": self.config, "progress": progress, "values": values}
        body["origin"] = self.origin and attrs.asdict(self.origin)
        write_tensors(path, body, tensors)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        body, tensors = read_tensors(
            path, "Restore this checkpoint, or delete it to start the run again.", upgrade_checkpoint
        )
        origin = Origin(**body["origin"]) if body["origin"] else None
        parts = parted(body["values"], tensors)
        return cls(body["data"], body["config"], Progress(**body["progress"]), parts, origin)
