"""What Accelerate's trackers get of a run: its name, config, epochs and final figures."""

import secrets
from collections.abc import Mapping
from typing import Any

from accelerate.tracking import get_available_trackers

from nlcore.api import UsageError
from nlcore.engine.job import Job
from nlcore.io import flat
from nlcore.store import RunFolder


def require_trackers(names: tuple[str, ...]) -> None:
    available = [str(tracker) for tracker in get_available_trackers()] if names else []
    for name in names:
        if name not in available:
            raise UsageError(
                f"The tracker '{name}' is unknown to Accelerate, or its package is not installed. "
                f"Installed: {', '.join(available) or 'none'}. For TensorBoard: pip install tensorboard."
            )


class Trackers:
    """A resumed run goes on under the ids in its checkpoint."""

    def __init__(self, job: Job, folder: RunFolder | None) -> None:
        ids, where = job.progress.tracker_ids, folder.path.absolute() if folder else None
        name = where.name if where else job.config.label("strategy")
        config = None if ids else {key: _plain(value) for key, value in flat(job.config.tables()).items()}
        wandb = {"name": name, "id": ids.setdefault("wandb", secrets.token_hex(8)), "resume": "allow"}
        self._accelerator = job.hardware.new_accelerator(
            log_with=list(job.settings.train.trackers), project_dir=str(where or ".")
        )
        self._accelerator.init_trackers(
            "nl", config, {"wandb": wandb, "mlflow": {"run_name": name, "run_id": ids.get("mlflow")}}
        )
        if "mlflow" in job.settings.train.trackers:  # which makes up its own
            ids["mlflow"] = self._accelerator.get_tracker("mlflow", unwrap=True).info.run_id

    def log(self, prefix: str, figures: Mapping[str, Any], step: int) -> None:
        numbers = {
            f"{prefix}/{name}": value for name, value in figures.items() if type(value) in (int, float)
        }
        self._accelerator.log(numbers, step=step)

    def close(self) -> None:
        # Not `end_training`, which would also end the process group that a second run needs.
        for tracker in self._accelerator.trackers:
            tracker.finish()


def _plain(value: object) -> object:
    return value if isinstance(value, int | float | str) else str(value)
