"""Figures for each cell, from the run folders alone."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
from scipy.stats import t as student

from nlcore.benching import peer
from nlcore.benching.grid import Cell, Grid, Run, named
from nlcore.benching.runner import FAILURE, folder_of
from nlcore.store import REPORT

Record = Mapping[str, Any]
_BESIDE_THE_PEER = (
    ("peer_accuracy", "peer/test_accuracy", 100),
    ("f1", "flag_f1", 1),
    ("peer_f1", "peer/flag_f1", 1),
    ("wrong", "noise_rate", 100),
    ("estimated_wrong", "estimated_noise_rate", 100),
    ("probs_estimated_wrong", "peer/probs_noise_rate", 100),
    ("probs_left_wrong", "peer/probs_noise_left", 100),
)


@attrs.frozen
class Outcome:
    """What a cell's runs have left so far, by seed."""

    cell: Cell
    records: dict[int, Record]
    failures: dict[int, str]
    error_curves: list[list[float]]
    epochs: dict[str, int]
    """By stage."""
    peers: dict[int, Record] = attrs.Factory(dict)

    @classmethod
    def read(cls, cell: Cell, seeds: Sequence[int], out: Path) -> "Outcome":
        outcome = cls(cell, {}, {}, [], {})
        for seed in seeds:
            folder = folder_of(Run(cell, seed), out)
            if folder.finished:
                outcome.records[seed], metrics = folder.read_results()
                if record := peer.stored(out, outcome.records[seed].get("data_checksum") or 0, seed):
                    outcome.peers[seed] = record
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
        runs = [
            {
                "seed": seed,
                "page": f"runs/{Run(self.cell, seed).folder}/{REPORT if seed in self.records else FAILURE}",
                "warnings": self.records[seed]["warnings"]
                if seed in self.records
                else [f"It failed: {self.failures[seed]}"],
            }
            for seed in sorted(self.records | self.failures)
        ]
        return facts | {"row": row, "axes": axes, "error_curves": self.error_curves, "runs": runs}

    def values(self, key: str, scale: float = 1) -> dict[int, float]:
        """A key such as `peer/test_accuracy` is the peer's."""
        records, key = self.peers if key.startswith("peer/") else self.records, key.removeprefix("peer/")
        return {seed: scale * record[key] for seed, record in records.items() if record.get(key) is not None}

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
        for name, key, scale in _BESIDE_THE_PEER if grid.file.peer else ():
            row[name], row[f"{name}_std"] = mean_and_deviation([*outcome.values(key, scale).values()])
        rows.append(row)
    return rows


def _rounded(figures: Record) -> dict[str, Any]:
    return {key: round(value, 5) if isinstance(value, float) else value for key, value in figures.items()}


def _beside(own: Record, peers: Record) -> Record:
    found = {key: own.get(key) for key in ("flag_f1", "estimated_noise_rate")}
    return found | {key if key.startswith("probs") else f"peer_{key}": value for key, value in peers.items()}


def records_of(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    """The lines of records.jsonl."""
    kept = ("test_accuracy", "test_accuracy_last", "chosen_epoch", "transition_error", "noise_rate")
    return [
        {"column": outcome.cell.column, "method": outcome.cell.method, "seed": seed}
        | _rounded({key: record[key] for key in kept})
        | _rounded(_beside(record, outcome.peers[seed]) if seed in outcome.peers else {})
        | {"seconds": record["seconds"], "run": Run(outcome.cell, seed).folder}
        for outcome in outcomes
        for seed, record in outcome.records.items()
    ]
