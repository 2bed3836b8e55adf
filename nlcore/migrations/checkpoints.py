"""Checkpoints, and the records of finished runs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from nlcore.migrations.configs import upgrade_config

if TYPE_CHECKING:
    from torch import Tensor, nn


def upgrade_checkpoint(body: dict[str, Any], tensors: dict[str, "Tensor"], version: int) -> None:
    if version >= 2:
        return
    upgrade_config(body["config"], version)
    body.setdefault("origin", None)
    for line in body["progress"]["metrics"]:
        line.setdefault("compute", None)


def optimiser_state_by_position(
    module: "nn.Module", stored: dict[str, "Tensor"]
) -> list[tuple["nn.Parameter", str, "Tensor"]] | None:
    """Format 1 numbered the parameters. None if the shapes show that they are now in another order."""
    parameters, state = dict(enumerate(module.parameters())), []
    for key, tensor in stored.items():
        position, entry = key.split(".")
        parameter = parameters.get(int(position))
        if parameter is None or (entry != "step" and tensor.shape != parameter.shape):
            return None
        state.append((parameter, entry, tensor))
    return state


def t_may_vary(record: Mapping[str, Any]) -> bool:
    """Whether a run has a T(x). Some records of format 1 lack the figure that says so."""
    return record["estimator"] is not None and record.get("transition_variation", "unknown") is not None
