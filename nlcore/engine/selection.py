"""Which epoch of a stage to keep, judged on noisy validation labels alone."""

import math

import attrs
from torch import Tensor

from nlcore.store import Owners, Snapshot, capture


@attrs.define
class Selection:
    """Keeps the latest epoch that is within one standard error of the best, by a paired comparison.

    The plain maximum over a few noisy labels is often an early epoch by luck, before T has settled.
    """

    epoch: int | None = None
    state: Snapshot | None = None
    leader: Tensor | None = None
    """Which validation samples the best epoch got right."""

    def consider(self, epoch: int, hits: Tensor, owners: Owners) -> None:
        if self.leader is None or hits.sum() >= self.leader.sum():
            self.leader = hits
        if self.leader.sum() - hits.sum() <= math.sqrt((hits != self.leader).sum()):
            self.epoch, self.state = epoch, capture(owners).cloned()

    def parts(self) -> dict[str, Snapshot]:
        if self.state is None or self.leader is None:
            return {}
        return {"kept": self.state, "selection": Snapshot({"leader": self.leader}, {"epoch": self.epoch})}

    @classmethod
    def from_parts(cls, parts: dict[str, Snapshot]) -> "Selection":
        if "kept" not in parts:
            return cls()
        return cls(
            parts["selection"].values["epoch"], parts.pop("kept"), parts["selection"].tensors["leader"]
        )
