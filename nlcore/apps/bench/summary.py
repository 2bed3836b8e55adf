"""Figures for each cell, from the run folders alone."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
from scipy.stats import t as student

from nlcore.apps.bench import peer
from nlcore.apps.bench.grid import Cell, Grid, Run, named
from nlcore.apps.bench.runner import FAILURE, failure_of, folder_of
from nlcore.engine import SCORES
from nlcore.store import REPORT

Record = Mapping[str, Any]
IN_PERCENT = (
    "test_accuracy", "validation_accuracy", "balanced_accuracy", "calibration_error", "memorised",
    "selection_precision", "selection_recall",
)  # fmt: skip
_TITLES = {name: name.replace("_", " ").capitalize() for name in IN_PERCENT} | {
    "memorised": "Wrong labels memorised",
    "selection_auroc": "Selection AUROC",
    "transition_error": "T error",
}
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
class Trial:
    run: Run
    record: Record | None
    failure: str | None = None


@attrs.frozen
class Outcome:
    """What a cell's runs have left so far, by seed."""

    cell: Cell
    records: dict[int, Record]
    failures: dict[int, str]
    runs: dict[int, Run]
    """The one that each record or failure is of. In a search, the trial that noisy validation chose."""
    lines: dict[int, Sequence[Record]]
    """Of metrics.jsonl."""
    peers: dict[int, Record]
    trials: dict[int, list[Trial]]
    """Of the seeds that have a record."""

    @classmethod
    def read(cls, cell: Cell, seeds: Sequence[int], out: Path) -> "Outcome":
        outcome = cls(cell, {}, {}, {}, {}, {}, {})
        for seed in seeds:
            outcome._read_seed(seed, out)
        return outcome

    def _read_seed(self, seed: int, out: Path) -> None:
        finished, failed = [], []
        for run in (Run(trial, seed) for trial in self.cell.trials):
            if (folder := folder_of(run, out)).finished:
                finished.append((run, *folder.read_results()))
            elif reason := failure_of(run, out):
                failed.append((run, reason))
            else:
                return  # half a search is another budget
        if len(finished) > 1 and finished[0][1]["validation_accuracy"] is None:
            finished, failed = (
                [],
                [(finished[0][0], "No labels were held out to judge the search. Set validation.fraction.")],
            )
        if not finished:
            self.runs[seed], self.failures[seed] = failed[0]
            return
        self.trials[seed] = [Trial(run, record) for run, record, _ in finished]
        self.trials[seed] += [Trial(run, None, reason) for run, reason in failed]
        best = max(finished, key=lambda each: each[1]["validation_accuracy"] or 0)
        self.runs[seed], self.records[seed], self.lines[seed] = best
        if record := peer.stored(out, self.records[seed].get("data_checksum") or 0, seed):
            self.peers[seed] = record

    @property
    def failed_trials(self) -> list[str]:
        return [trial.failure for trials in self.trials.values() for trial in trials if trial.failure]

    def close_trials(self, seed: int) -> list[Record]:
        """Those that the validation labels cannot tell from the chosen one: within its standard error."""
        best, count = self.records[seed]["validation_accuracy"], self.records[seed].get("validation_samples")
        if not count:
            return []
        least = best - (best * (1 - best) / count) ** 0.5
        records = (trial.record for trial in self.trials[seed] if trial.record)
        return [record for record in records if record["validation_accuracy"] >= least]

    @property
    def changes(self) -> list[str]:
        """The plugins that are not as published."""
        found = [record.get("changes", ()) for record in self.records.values()]
        return list(dict.fromkeys(name for each in found for name in each))

    @property
    def epochs(self) -> dict[str, int]:
        """By stage."""
        return {line["stage"]: line["epoch"] for lines in self.lines.values() for line in lines}

    def curves(self, metric: str) -> list[list[float]]:
        """One for each seed, over the epochs that have it."""
        scale = 100 if metric in IN_PERCENT else 1
        curves = (
            [scale * line[metric] for line in lines if isinstance(line.get(metric), int | float)]
            for lines in self.lines.values()
        )
        return [curve for curve in curves if curve]

    def for_a_view(self, row: Record, plots: Sequence[str]) -> dict[str, Any]:
        facts = {name: getattr(self.cell, name) for name in ("column", "method", "family", "swept")}
        axes = {key: (value, named({key: value})) for key, value in self.cell.axes.items()}
        runs = [
            {
                "seed": seed,
                "page": f"runs/{self.runs[seed].folder}/{REPORT if seed in self.records else FAILURE}",
                "warnings": self.records[seed]["warnings"]
                if seed in self.records
                else [f"It failed: {self.failures[seed]}"],
            }
            for seed in sorted(self.records | self.failures)
        ]
        curves = {metric: (title_of(metric), self.curves(metric)) for metric in ("transition_error", *plots)}
        return facts | {"row": row, "axes": axes, "curves": curves, "runs": runs}

    def values(self, key: str, scale: float = 1) -> dict[int, float]:
        """A key such as `peer/test_accuracy` is the peer's."""
        records, key = self.peers if key.startswith("peer/") else self.records, key.removeprefix("peer/")
        found = {seed: record.get("logged", {}).get(key, record.get(key)) for seed, record in records.items()}
        return {seed: scale * value for seed, value in found.items() if isinstance(value, int | float)}

    def metric(self, name: str) -> dict[int, float]:
        return self.values(name, 100 if name in IN_PERCENT else 1)

    def listed(self, key: str) -> list[str]:
        return list(dict.fromkeys(item for record in self.records.values() for item in record[key]))


def title_of(metric: str) -> str:
    return _TITLES.get(metric, metric) + (" (%)" if metric in IN_PERCENT else "")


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
        row["compute"], _ = mean_and_deviation([*outcome.values("compute").values()])
        row["trials"] = len(cell.trials)
        row["best_on_test"], row["best_on_test_std"] = mean_and_deviation(
            [*outcome.values("test_accuracy_best", 100).values()]
        )
        row["not_as_published"] = "; ".join(outcome.changes)
        row["learned_from_validation"] = any(outcome.values("learned_from_validation").values())
        delivered = Counter(each["delivered"] for each in outcome.records.values() if "delivered" in each)
        row["model"] = "; ".join(
            name if len(delivered) == 1 else f"{name} ({count})" for name, count in delivered.most_common()
        )
        for name in grid.file.tables:
            if name not in row:
                row[name], row[f"{name}_std"] = mean_and_deviation([*outcome.metric(name).values()])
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
    where_measured = ("test_accuracy_best", *SCORES, "compute")
    return [
        {"column": outcome.cell.column, "method": outcome.cell.method, "seed": seed}
        | _rounded({key: record[key] for key in kept})
        | _rounded(_beside(record, outcome.peers[seed]) if seed in outcome.peers else {})
        | _rounded({key: record[key] for key in where_measured if record.get(key) is not None})
        | ({"chosen": outcome.runs[seed].cell.drawn} if outcome.cell.variants else {})
        | {"seconds": record["seconds"], "run": outcome.runs[seed].folder}
        for outcome in outcomes
        for seed, record in outcome.records.items()
    ]


def trials_of(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    """The lines of trials.jsonl."""
    kept = ("validation_accuracy", "validation_samples", "test_accuracy", "seconds")
    return [
        {"column": outcome.cell.column, "method": outcome.cell.method, "seed": seed}
        | {"settings": trial.run.cell.drawn, "chosen": trial.run is outcome.runs[seed]}
        | _rounded(
            {key: trial.record.get(key) for key in kept} if trial.record else {"failure": trial.failure}
        )
        | {"run": trial.run.folder}
        for outcome in outcomes
        for seed, trials in outcome.trials.items()
        for trial in trials
    ]
