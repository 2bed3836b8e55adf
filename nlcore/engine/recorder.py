"""Sends a run's metrics to the folder, the trackers and the observer, and decides when to checkpoint."""

import time
from typing import Any

from nlcore.engine.job import Job
from nlcore.engine.trackers import Trackers
from nlcore.store import Checkpoint, Origin, RunFolder, Snapshot

SAVING_SHARE = 0.03
"""A checkpoint is due when the last one's cost is this share of the time that has passed since."""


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
        is_tracked = job.settings.train.trackers and job.hardware.is_main
        self._trackers = Trackers(job, folder) if is_tracked else None

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def epoch_ended(self, metrics: dict[str, Any]) -> None:
        self._progress.metrics.append(metrics)
        if self._folder:
            self._folder.append_metrics(metrics)
        if self._trackers:
            figures = {name: value for name, value in metrics.items() if name != "epoch"}
            self._trackers.log(metrics["stage"], figures, len(self._progress.metrics))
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

    def run_ended(self, record: dict[str, Any]) -> None:
        if self._trackers:
            self._trackers.log("final", record, len(self._progress.metrics))

    def close(self) -> None:
        if self._trackers:
            self._trackers.close()
