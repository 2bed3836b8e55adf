"""Sends a run's metrics to the folder, the trackers and the observer, and decides when to checkpoint."""

import time
from typing import Any

from accelerate import Accelerator
from accelerate.tracking import get_available_trackers

from nlcore.api import UsageError
from nlcore.engine.job import Job
from nlcore.store import Checkpoint, Origin, RunFolder, Snapshot

SAVING_SHARE = 0.03
"""A checkpoint is due when the last one's cost is this share of the time that has passed since."""


def require_trackers(names: tuple[str, ...]) -> None:
    available = [str(tracker) for tracker in get_available_trackers()] if names else []
    for name in names:
        if name not in available:
            raise UsageError(
                f"The tracker '{name}' is unknown to Accelerate, or its package is not installed. "
                f"Installed: {', '.join(available) or 'none'}. For TensorBoard: pip install tensorboard."
            )


class Recorder:
    """`folder` is None in a process that does not write."""

    def __init__(
        self,
        job: Job,
        folder: RunFolder | None,
        fingerprint: int,
        started: float,
        origin: Origin | None = None,
    ) -> None:
        self._job, self._folder, self._fingerprint = job, folder, fingerprint
        self._origin = origin
        self._progress = job.progress
        self._started = started - self._progress.seconds
        self._next_save = 0.0
        self._trackers: Accelerator | None = None
        if (names := job.settings.train.trackers) and job.hardware.is_main:
            where = str(folder.path if folder else ".")
            self._trackers = job.hardware.new_accelerator(log_with=list(names), project_dir=where)
            self._trackers.init_trackers("nl")

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def epoch_ended(self, metrics: dict[str, Any]) -> None:
        self._progress.metrics.append(metrics)
        if self._folder:
            self._folder.append_metrics(metrics)
        if self._trackers:
            figures = {
                f"{metrics['stage']}/{name}": value
                for name, value in metrics.items()
                if name not in ("stage", "epoch") and value is not None
            }
            self._trackers.log(figures, step=len(self._progress.metrics))
        self._job.observer.epoch_ended(metrics)

    def replay(self, lines: list[dict[str, Any]]) -> None:
        """Epochs that another run did for this one. They count towards its time."""
        self._job.observer.stage_started(lines[0]["stage"], len(lines), len(lines))
        for line in lines:
            self._started -= line["seconds"]
            self.epoch_ended(line)

    def checkpoint_is_due(self) -> bool:
        return self._folder is not None and time.perf_counter() >= self._next_save

    def save(self, parts: dict[str, Snapshot]) -> None:
        assert self._folder
        started = time.perf_counter()
        self._progress.seconds = self.seconds
        self._folder.write_checkpoint(
            Checkpoint(self._fingerprint, self._job.config.tables(), self._progress, parts, self._origin)
        )
        self._next_save = started + (time.perf_counter() - started) / SAVING_SHARE

    def close(self) -> None:
        # Not `end_training`, which would also end the process group that a second run needs.
        for tracker in self._trackers.trackers if self._trackers else ():
            tracker.finish()
