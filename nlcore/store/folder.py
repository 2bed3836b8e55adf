"""The run folder. A file in it is either whole or as it was."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from torch import Tensor

from nlcore.api import TrainingError, UsageError
from nlcore.io import csv_text, require_known_format
from nlcore.store.checkpoint import Checkpoint

CONFIG, METRICS, RESULT = "config.toml", "metrics.jsonl", "result.json"
TRANSITION, MODEL, CHECKPOINT = "transition.csv", "model.safetensors", "checkpoint.safetensors"
REPORT, ISSUES, SUGGESTIONS = "report.html", "issues.csv", "suggestions.csv"
ESTIMATOR, CONSENSUS, ANNOTATORS = "estimator.safetensors", "consensus.csv", "annotators.csv"
FINDINGS, TEST_ISSUES, RANDOM_CHECK = "findings.csv", "test_issues.csv", "random_check.csv"
OUTPUTS = (
    CONFIG, METRICS, RESULT, TRANSITION, MODEL, ESTIMATOR, CHECKPOINT, REPORT, ISSUES, SUGGESTIONS, CONSENSUS,
    ANNOTATORS, FINDINGS, TEST_ISSUES, RANDOM_CHECK,
)  # fmt: skip


class FileInUse(TrainingError):
    """A file cannot be changed. On Windows, that is so while a spreadsheet has it open."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path / ".lock", timeout=0)

    def require_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"--out {self.path} is a file. Name a new folder.")
        for name in OUTPUTS:
            if (self.path / name).exists():
                raise UsageError(
                    f"{self.path} already holds a run or an audit ({name}), which nl never overwrites. "
                    "Name another --out, or go on with an unfinished run by `nl resume`."
                )

    def tables(self) -> list[str]:
        """The files that a page may link to."""
        names = (
            ISSUES,
            SUGGESTIONS,
            TEST_ISSUES,
            RANDOM_CHECK,
            FINDINGS,
            CONSENSUS,
            ANNOTATORS,
            TRANSITION,
            CONFIG,
            METRICS,
        )
        return [*(name for name in names if (self.path / name).exists()), RESULT]

    def require_run(self) -> None:
        if (self.path / CONFIG).is_file():
            return
        if (self.path / ISSUES).is_file():
            raise UsageError(f"{self.path} holds an audit, which keeps no model. Train one with `nl run`.")
        raise UsageError(f"{self.path} holds no run: it has no {CONFIG}. Name a folder that `nl run` wrote.")

    @property
    def finished(self) -> bool:
        return (self.path / RESULT).exists()

    def lock(self) -> None:
        if not self.claim():
            raise UsageError(f"Another process is running in {self.path}. Wait for it, or stop it.")

    def claim(self, *, wait: bool = False) -> bool:
        """The system frees the lock when the process ends, however it ends."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout=-1 if wait else 0)
        except Timeout:
            return False
        except OSError as error:
            raise UsageError(f"Cannot write to {self.path}: {error.strerror}. Name another --out.") from None
        return True

    def turn(self) -> "RunFolder":
        """For a folder that several processes write to, one after the other: `with folder.turn():`."""
        self.claim(wait=True)
        return self

    def __enter__(self) -> "RunFolder":
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def create(self, tables: Mapping[str, Any]) -> None:
        self.lock()
        self.require_unused()
        self.write_config(tables)

    def write_config(self, tables: Mapping[str, Any]) -> None:
        self.write_text(CONFIG, tomli_w.dumps(tables))

    def read_checkpoint(self) -> Checkpoint | None:
        return Checkpoint.read(self.path / CHECKPOINT) if (self.path / CHECKPOINT).exists() else None

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.write(CHECKPOINT, checkpoint.write)

    def reset_metrics(self, lines: Sequence[Mapping[str, Any]]) -> None:
        """Epochs after the checkpoint will be run again, so their lines go."""
        self.write_text(METRICS, "".join(json.dumps(line) + "\n" for line in lines))

    def append_metrics(self, line: Mapping[str, Any]) -> None:
        path = self.path / METRICS
        with self._reporting(METRICS), _changing(path), path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")

    def write_transition(self, matrix: Tensor, classes: Sequence[str]) -> None:
        def line(name: str, row: Tensor) -> str:
            values, places = row.unique(return_inverse=True)  # among many classes, most entries are equal
            cells = np.array([f",{float(f'{value:.7g}')}" for value in values.tolist()], object)[
                places.numpy()
            ]
            return csv_text([[name]]).removesuffix("\r\n") + "".join(cells) + "\r\n"

        lines = map(line, classes, matrix.detach().cpu())
        self.write_parts(TRANSITION, chain([csv_text([["clean\\noisy", *classes]])], lines))

    def finish(self, record: Mapping[str, Any]) -> None:
        """`result.json` marks the run as finished, so it comes after every other file."""
        self.write_text(RESULT, json.dumps(record, indent=2) + "\n")
        (self.path / CHECKPOINT).unlink(missing_ok=True)

    def read_results(self) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        try:
            record = json.loads((self.path / RESULT).read_text(encoding="utf-8"))
            metrics = [json.loads(line) for line in (self.path / METRICS).read_text("utf-8").splitlines()]
        except (OSError, ValueError) as error:
            raise UsageError(
                f"{RESULT} or {METRICS} in {self.path} is missing or damaged ({error})."
            ) from None
        require_known_format(record.get("format_version"), self.path / RESULT)
        return record, metrics

    def write_text(self, name: str, text: str) -> None:
        self.write_parts(name, [text])

    def write_parts(self, name: str, parts: Iterable[str]) -> None:
        def writer(path: Path) -> None:
            with path.open("w", encoding="utf-8", newline="") as file:
                file.writelines(parts)

        self.write(name, writer)

    def write(self, name: str, writer: Callable[[Path], object]) -> None:
        partial = (self.path / name).with_name(f".{Path(name).name}.partial")
        with self._reporting(name):
            try:
                partial.parent.mkdir(exist_ok=True)
                partial.touch()
                mode = partial.stat().st_mode
                writer(partial)
                with suppress(OSError):  # safetensors would leave its file readable by the owner alone
                    partial.chmod(mode)
                with partial.open("rb+") as file:
                    os.fsync(file.fileno())
                with _changing(self.path / name):
                    partial.replace(self.path / name)
            finally:
                partial.unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        with self._reporting(name), _changing(self.path / name):
            (self.path / name).unlink()

    def move_to(self, path: Path) -> None:
        try:
            self.path.rename(path)
        except PermissionError as error:
            raise FileInUse(
                f"Cannot move {self.path} ({error.strerror}). If another program has one of its files open, close it."
            ) from error

    @contextmanager
    def _reporting(self, name: str) -> Iterator[None]:
        try:
            yield
        except (OSError, SafetensorError) as error:
            whole = " The last checkpoint is whole." if (self.path / CHECKPOINT).exists() else ""
            raise TrainingError(
                f"Cannot write {self.path / name} ({error}).{whole} Make room on the disk, or check its permissions."
            ) from error


@contextmanager
def _changing(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise FileInUse(
            f"Cannot update {path} ({error.strerror}), so it is as it was. If a spreadsheet or another program has "
            "it open, close it; otherwise check its permissions."
        ) from error
