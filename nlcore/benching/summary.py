"""Figures for each cell, from the run folders alone."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
from scipy.stats import t as student

from nlcore.benching.grid import Cell, Grid, Run, named
from nlcore.benching.runner import FAILURE, folder_of

Record = Mapping[str, Any]


@attrs.frozen
class Outcome:
    """What a cell's runs have left so far, by seed."""

    cell: Cell
    records: dict[int, Record]
    failures: dict[int, str]
    error_curves: list[list[float]]
    epochs: dict[str, int]
    """By stage."""

    @classmethod
    def read(cls, cell: Cell, seeds: Sequence[int], out: Path) -> "Outcome":
        outcome = cls(cell, {}, {}, [], {})
        for seed in seeds:
            folder = folder_of(Run(cell, seed), out)
            if folder.finished:
                outcome.records[seed], metrics = folder.read_results()
                outcome.epochs.update({line["stage"]: line["epoch"] for line in metrics})
                if curve := [
                    line["transition_error"] for line in metrics if line.get("transition_error") is not None
                ]:
                    outcome.error_curves.append(curve)
            elif (folder.path / FAILURE).exists():
                outcome.failures[seed] = (folder.path / FAILURE).read_text("utf-8").partition("\n")[0]
        return outcome

    def for_a_view(self, row: Record) -> dict[str, Any]:
        facts = {name: getattr(self.cell, name) for name in ("column", "method", "family", "swept")}
        axes = {key: (value, named({key: value})) for key, value in self.cell.axes.items()}
        return facts | {"row": row, "axes": axes, "error_curves": self.error_curves}

    def values(self, key: str, scale: float = 1) -> dict[int, float]:
        return {seed: scale * record[key] for seed, record in self.records.items() if record[key] is not None}

    def listed(self, key: str) -> list[str]:
        return list(dict.fromkeys(item for record in self.records.values() for item in record[key]))


def mean_and_deviation(values: Sequence[float]) -> tuple[float | None, float | None]:
    return statistics.fmean(values) if values else None, statistics.stdev(values) if len(values) > 1 else None


def paired(
    own: Mapping[int, float], other: Mapping[int, float]
) -> tuple[float | None, float | None, float | None]:
    """The mean difference over the seeds that both have, and Student's 95% interval for it."""
    differences = [own[seed] - other[seed] for seed in own if seed in other]
    mean, deviation = mean_and_deviation(differences)
    if mean is None or deviation is None:
        return mean, None, None
    margin = float(student.ppf(0.975, len(differences) - 1)) * deviation / len(differences) ** 0.5
    return mean, mean - margin, mean + margin


def rows_of(grid: Grid, outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    """The lines of table.csv. Accuracies are in percent."""
    baseline, published = grid.baseline, grid.file.published
    baselines = {outcome.cell.column: outcome for outcome in outcomes if outcome.cell.method == baseline}
    rows = []
    for outcome in outcomes:
        cell, other = outcome.cell, baselines.get(outcome.cell.column)
        row: dict[str, Any] = {"column": cell.column, "method": cell.method}
        row |= {"seeds": len(outcome.records), "failed": len(outcome.failures)}
        for name, key in (("accuracy", "test_accuracy"), ("last", "test_accuracy_last")):
            values = outcome.values(key, 100)
            row[name], row[f"{name}_std"] = mean_and_deviation([*values.values()])
            difference = paired(values, other.values(key, 100) if other and other is not outcome else {})
            row |= zip((f"{name}_gain", f"{name}_gain_low", f"{name}_gain_high"), difference, strict=True)
        errors = [*outcome.values("transition_error").values()]
        row["transition_error"], row["transition_error_std"] = mean_and_deviation(errors)
        row["epochs"] = sum(outcome.epochs.values()) or None
        for key, scale in (("validation_accuracy", 100), ("seconds", 1)):
            row[key], _ = mean_and_deviation([*outcome.values(key, scale).values()])
        figure = published.figure(cell.setting("run.noise"), cell.method) if published else None
        row["published"], row["published_std"] = figure or (None, None)
        row["epoch_chosen_by"] = "; ".join(sorted({each["chosen_by"] for each in outcome.records.values()}))
        row["oracles"] = "; ".join(outcome.listed("oracles"))
        row["failure"] = " ".join(dict.fromkeys(outcome.failures.values()))
        rows.append(row)
    return rows


def records_of(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    """The lines of records.jsonl."""
    kept = ("test_accuracy", "test_accuracy_last", "chosen_epoch", "transition_error", "noise_rate")
    return [
        {"column": outcome.cell.column, "method": outcome.cell.method, "seed": seed}
        | {key: round(record[key], 5) if isinstance(record[key], float) else record[key] for key in kept}
        | {"seconds": record["seconds"], "run": Run(outcome.cell, seed).folder}
        for outcome in outcomes
        for seed, record in outcome.records.items()
    ]
