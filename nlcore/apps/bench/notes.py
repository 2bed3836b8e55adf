"""What a bench's tables must not be read without."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

from nlcore.api import discover
from nlcore.apps.bench.grid import Grid, named
from nlcore.apps.bench.summary import Outcome
from nlcore.apps.bench.summary import Record as Row
from nlcore.engine import WARM_UP
from nlcore.store import without_folders

_EQUAL_COMPUTE = 1.2  # a ratio


def failures(rows: Sequence[Row]) -> list[str]:
    methods: dict[str, dict[str, None]] = {}
    for row in rows:
        if row["failure"]:
            methods.setdefault(row["failure"], {})[row["method"]] = None
    return [f"{', '.join(names)} failed: {reason}" for reason, names in methods.items()]


def rules_of(
    grid: Grid, outcomes: Sequence[Outcome], rows: Sequence[Row], unit: str = "Percent"
) -> list[str]:
    records = [record for outcome in outcomes for record in outcome.records.values()]
    if not records:
        return failures(rows)
    data, backbones, devices = (
        ", ".join(dict.fromkeys(without_folders(name.removeprefix("timm:")) for name in names))
        for names in zip(*((r["data"], r["backbone"], r["hardware"]["device"]) for r in records), strict=True)
    )
    seeds = len(grid.file.seeds)
    notes = [
        f"{unit}, as mean ± standard deviation over {seeds} seed{'s' if seeds > 1 else ''}, "
        f"on {data} with {backbones} ({devices})."
    ]
    rules: dict[str, dict[str, None]] = {}
    for row in rows:
        if row["seeds"]:
            rules.setdefault(row["epoch_chosen_by"], {})[row["method"]] = None
    for rule, methods in rules.items():
        whose = f" for {', '.join(methods)}" if len(rules) > 1 else ""
        notes.append(f"Epoch kept{whose}: " + ("the last." if rule == "last epoch" else f"by {rule}."))
    if oracles := dict.fromkeys(oracle for outcome in outcomes for oracle in outcome.listed("oracles")):
        notes.append(f"† An oracle, which was told the {' or the '.join(oracles)}.")
    if changes := dict.fromkeys(name for outcome in outcomes for name in outcome.changes):
        notes.append(
            f"* Not as published: {', '.join(changes)}. Each run lists the changes; see --as-published."
        )
    if any(row["learned_from_validation"] for row in rows):
        notes.append(
            "‡ It also learns from the validation labels, which the others only use to choose an epoch."
        )
    if seeds == 1 and len({row["method"] for row in rows}) > 1:
        notes.append("One seed cannot tell a difference between methods from chance.")
    cells = (outcome.cell for outcome in outcomes)
    implied = discover().default("utilizer for an estimator")
    if any(implied in cell.plugins and cell.setting("run.utilizer") == "none" for cell in cells):
        notes.append(f"An estimator that is named alone trains with {implied}.")
    return [
        *notes,
        *_budget(grid, outcomes),
        *_unfairness(outcomes),
        *_unequal_compute(outcomes),
        *failures(rows),
    ]


def _unfairness(outcomes: Sequence[Outcome]) -> Iterator[str]:
    warm_ups: dict[str, dict[int, list[str]]] = {}
    for outcome in outcomes:
        if epochs := outcome.epochs.get(WARM_UP):
            warm_ups.setdefault(outcome.cell.column, {}).setdefault(epochs, []).append(outcome.cell.family)
    if unequal := next((lengths for lengths in warm_ups.values() if len(lengths) > 1), None):
        lengths = "; ".join(
            f"{epochs} for {', '.join(dict.fromkeys(names))}" for epochs, names in unequal.items()
        )
        yield f"The warm-ups differ in epochs: {lengths}. The key warmup_epochs makes them equal."
    for column in dict.fromkeys(outcome.cell.column for outcome in outcomes):
        totals = {
            each.cell.method: sum(each.epochs.values())
            for each in outcomes
            if each.epochs and each.cell.column == column
        }
        if len({*totals.values()}) > 1:
            least, most = (pick(totals, key=totals.__getitem__) for pick in (min, max))
            yield f"The epochs in all differ: from {totals[least]} for {least} to {totals[most]} for {most}."
            break
    stale = Counter(
        name
        for outcome in outcomes
        for record in outcome.records.values()
        for name, checksum in outcome.cell.code_checksums.items()
        if checksum != record.get("code_checksums", {}).get(name, checksum)
    )
    for name, count in stale.items():
        yield f"The code of {name} has changed since {count} of these runs. Delete their folders to repeat them."
    seen: dict[tuple[str, int], set[int]] = {}
    for outcome in outcomes:
        for seed, record in outcome.records.items():
            seen.setdefault((outcome.cell.column, seed), set()).add(record["data_checksum"])
    if any(len(checksums) > 1 for checksums in seen.values()):
        yield "Not a fair comparison: methods of one seed saw different inputs, labels or splits."


def protocol(grid: Grid) -> list[str]:
    assert grid.file.published
    notes = [f"Published by {grid.file.published.credit}."]
    if grid.file.overridden:
        notes.append(f"Ours is not that protocol, since it has: {named(grid.file.overridden)}.")
    return notes + grid.cells[0].choices.request.preset.differences


def _budget(grid: Grid, outcomes: Sequence[Outcome]) -> Iterator[str]:
    if grid.file.trials == 1:
        return
    yield (
        f"A random search tried {grid.file.trials} settings of each method, the first as written, "
        "and each seed kept the best of them by noisy validation accuracy."
    )
    counts = {each.cell.method: len(each.cell.trials) for each in outcomes}
    if fewer := [f"{count} for {method}" for method, count in counts.items() if count < grid.file.trials]:
        yield f"With less to search, some had fewer trials: {', '.join(fewer)}."
    for outcome in outcomes:
        if reasons := outcome.failed_trials:
            yield f"{len(reasons)} trial(s) of {outcome.cell.method} failed: {reasons[0]}"
        yield from _undecided(outcome)


def _undecided(outcome: Outcome) -> Iterator[str]:
    close = [records for seed in outcome.records if len(records := outcome.close_trials(seed)) > 1]
    if not close:
        return
    tested = (
        [each["test_accuracy"] for each in records if each["test_accuracy"] is not None] for records in close
    )
    widest = max(tested, key=lambda each: max(each, default=0) - min(each, default=0))
    span = (
        f" On the test set, such trials range from {min(widest):.1%} to {max(widest):.1%}." if widest else ""
    )
    yield (
        f"For {outcome.cell.method} under {outcome.cell.column}, {close[0][0]['validation_samples']:,} validation "
        f"labels cannot tell the chosen trial from another, in {len(close)} of {len(outcome.records)} seed(s).{span}"
    )


def _unequal_compute(outcomes: Sequence[Outcome]) -> Iterator[str]:
    columns: dict[str, dict[str, float]] = {}
    for outcome in outcomes:
        if costs := outcome.values("compute"):
            columns.setdefault(outcome.cell.column, {})[outcome.cell.method] = fmean(costs.values())
    for totals in columns.values():
        least, most = (pick(totals, key=totals.__getitem__) for pick in (min, max))
        if totals[most] > _EQUAL_COMPUTE * totals[least]:
            low, high = (f"{totals[method]:.0f} for {method}" for method in (least, most))
            yield f"The compute differs, in plain epochs: from {low} to {high}."
            return
