"""A run on the terminal: its plan and progress on standard error, and its summary on standard output."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn
from rich.table import Table

from nl_cli.terminal import duration, err, facts, say, text
from nlcore.observer import Observer
from nlcore.results import Plan, Result

_SECONDS_BETWEEN_LINES = 10


def plan_table(plan: Plan) -> Table:
    run, train, inputs = (plan.config[section] for section in ("run", "train", "data"))
    counts = ", ".join(f"{count:,} {split}" for split, count in plan.samples.items() if count)
    shape = " x ".join(map(str, plan.input_shape))
    wrong = "" if plan.noise_rate is None else f"; {plan.noise_rate:.1%} of the labels are wrong"
    parts = [f"{kind} {run[kind]}" for kind in ("estimator", "utilizer", "strategy") if run[kind] != "none"]
    training = [f"{train['algorithm']}, lr {train['lr']:g}, {train['schedule']}, batch {train['batch_size']}"]
    training += [f"shift {inputs['shift']}"] * bool(inputs["shift"]) + ["flip"] * inputs["flip"]
    rows = [
        ("Data", run["data"]),
        ("Samples", f"{counts}; {len(plan.classes):,} classes; inputs of {shape}"),
        ("Noise", ("none added" if run["noise"] == "none" else run["noise"]) + wrong),
        ("Method", ", ".join(parts) + _oracle_mark(plan.oracles)),
        ("Backbone", run["backbone"].removeprefix("timm:")),
        ("Epochs", ", ".join(f"{name} {epochs}" for name, epochs in plan.stages)),
        ("Training", ", ".join(training) + f", seed {run['seed']}"),
        ("Hardware", f"{plan.device}, {train['precision']}, {plan.processes} process(es)"),
    ]
    if plan.seconds is not None and plan.memory is not None:
        rows += [("Time", f"about {duration(plan.seconds)}"), ("Memory", f"about {plan.memory / 1e9:.1f} GB")]
    return facts(rows)


def _oracle_mark(oracles: Any) -> str:
    return f" (oracle: {', '.join(oracles)})" if oracles else ""


def summary_table(result: Result) -> Table:
    record, rows = result.record, []
    epoch = f"epoch {record['chosen_epoch']}, chosen by {record['chosen_by']}"
    if record["chosen_by"] == "last epoch":
        epoch = "the last epoch"
    if result.test_accuracy is not None:
        rows.append(("Test accuracy", f"{result.test_accuracy:.2%}{_oracle_mark(record['oracles'])}"))
        if result.test_accuracy_last != result.test_accuracy:
            rows.append(("At the last epoch", f"{result.test_accuracy_last:.2%}"))
    if record["validation_accuracy"] is not None:
        rows.append(("Validation", f"{record['validation_accuracy']:.2%} agree with their noisy labels"))
    rows.append(("Model", epoch))
    if result.transition_error is not None:
        rows.append(("T error", f"{result.transition_error:.3f}"))
    if confusions := _largest_confusions(result):
        rows.append(("Largest confusions", "\n".join(confusions)))
    rows.append(("Time", duration(result.seconds)))
    rows.append(("Saved in", str(result.out)))
    return facts(rows)


def _largest_confusions(result: Result) -> list[str]:
    if result.transition is None:
        return []
    classes = result.classes
    shares, cells = result.transition.clone().fill_diagonal_(0).flatten().topk(min(5, len(classes)))
    return [
        f"{share:.0%} of '{classes[cell // len(classes)]}' is labelled '{classes[cell % len(classes)]}'"
        for share, cell in zip(shares.tolist(), cells.tolist(), strict=True)
        if share >= 0.005
    ]


class Display(Observer):
    """A bar per stage on a terminal; in a log file, a line every few seconds."""

    def __init__(self) -> None:
        self.resumable: Path | None = None
        self._bars = Progress(
            TextColumn("{task.description:<12}", markup=False),
            BarColumn(),
            TextColumn("{task.completed:>5.1f}/{task.total:<3}"),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.fields[figures]}"),
            console=err,
            refresh_per_second=2,
            disable=not err.is_terminal,
        )
        self._task = TaskID(0)
        self._last_line = 0.0

    def close(self) -> None:
        if err.is_terminal:
            self._bars.stop()

    def planned(self, plan: Plan) -> None:
        super().planned(plan)
        err.print(plan_table(plan), "")

    def folder_opened(self, path: Path) -> None:
        self.resumable = path

    def stage_started(self, name: str, epochs: int, done: int) -> None:
        self._bars.start()
        self._task = self._bars.add_task(text(name).plain, total=epochs, completed=done, figures="")

    def advanced(self, epochs_done: float) -> None:
        self._bars.update(self._task, completed=epochs_done)

    def epoch_ended(self, metrics: Mapping[str, Any]) -> None:
        figures = f"loss {metrics['loss']:.3f}"
        if metrics["validation_accuracy"] is not None:
            figures += f", noisy validation {metrics['validation_accuracy']:.1%}"
        self._bars.update(self._task, figures=figures)
        task = self._bars.tasks[-1]
        if not err.is_terminal and (
            task.finished or time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES
        ):
            self._last_line = time.monotonic()
            left = f", {duration(task.time_remaining)} left" if task.time_remaining else ""
            say(f"{metrics['stage']} {metrics['epoch']}/{task.total}: {figures}{left}")

    def noted(self, message: str) -> None:
        say(message)

    def warned(self, message: str) -> None:
        say(message, "Warning", "bold yellow")
