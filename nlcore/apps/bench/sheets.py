"""A bench's tables as plain text cells, each with the notes that it must not be read without."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import attrs

from nlcore.api import suggestion
from nlcore.apps.bench.grid import Grid, named
from nlcore.apps.bench.notes import failures, protocol, rules_of
from nlcore.apps.bench.summary import IN_PERCENT, Outcome, mean_and_deviation, paired, title_of
from nlcore.engine import SCORES

Row = Mapping[str, Any]
_ACCURACY, _LOWER_IS_BETTER = "test_accuracy", ("calibration_error", "transition_error", "memorised")
_MARKS = {"not_as_published": "*", "oracles": "†", "learned_from_validation": "‡"}


@attrs.frozen
class Sheet:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    marks: dict[tuple[int, int], str] = attrs.Factory(dict)
    """By row and column: `best`, or `tied` with that."""
    groups: list[str] = attrs.Factory(list)
    """For each column, the heading that it shares with its neighbours, if the table has such."""
    short_header: list[str] = attrs.Factory(list)
    """What is left of `header` under those."""
    maths: bool = False
    """Whether a method's name has maths between dollar signs."""
    sources: dict[tuple[int, int], tuple[str, str]] = attrs.Factory(dict)
    """By row and column: the method and the condition of the runs behind a cell."""
    warnings: list[str] = attrs.Factory(list)
    """Those of the notes that repeat a run's warning."""


def sheets_of(grid: Grid, outcomes: Sequence[Outcome], rows: Sequence[Row]) -> list[Sheet]:
    """One for each column. If there are several, an overview in the papers' layout comes first."""
    columns: dict[str, list[tuple[Outcome, Row]]] = {}
    for outcome, row in zip(outcomes, rows, strict=True):
        columns.setdefault(row["column"], []).append((outcome, row))
    sheets = [
        _details(grid, column, [o for o, _ in pairs], [r for _, r in pairs])
        for column, pairs in columns.items()
    ]
    further = [_overview(grid, columns, metric) for metric in grid.file.tables]
    if grid.file.peer:
        sheets = [*_beside_the_peer(grid, outcomes, rows), *sheets]
    elif len(columns) > 1:
        sheets.insert(0, _overview(grid, columns, _ACCURACY))
    further.append(_chosen_settings(grid, outcomes))
    sheets[0].notes.extend(_unrecorded(grid, outcomes))
    return [*sheets, *(sheet for sheet in further if sheet.rows)]


def _unrecorded(grid: Grid, outcomes: Sequence[Outcome]) -> Iterator[str]:
    """A plugin's own names show only once it has run."""
    logged = [
        name for each in outcomes for record in each.records.values() for name in record.get("logged", ())
    ]
    for metric in dict.fromkeys((*grid.file.tables, *grid.file.plots)):
        if not any(outcome.metric(metric) or outcome.curves(metric) for outcome in outcomes):
            hint = "" if metric in SCORES else f" {suggestion(metric, [*SCORES, *logged])}"
            yield f"No run recorded '{metric}'.{hint}"


def _chosen_settings(grid: Grid, outcomes: Sequence[Outcome]) -> Sheet:
    lines = [
        [each.cell.method, each.cell.column, str(seed), named(each.runs[seed].cell.drawn) or "as written"]
        for each in outcomes
        if each.cell.variants
        for seed in each.records
    ]
    header = ["Method", "Data", "Seed", "Settings"]
    notes = ["Noisy validation accuracy chose among the trials."]
    return Sheet(f"{grid.file.name}: chosen settings", header, lines, notes, maths=grid.file.maths)


def _overview(grid: Grid, columns: Mapping[str, Sequence[tuple[Outcome, Row]]], metric: str) -> Sheet:
    """Methods down, and conditions across."""
    outcomes, rows = zip(*(pair for pairs in columns.values() for pair in pairs), strict=True)
    lines = [
        [
            _name(*(row for _, row in same)),
            *(_figure(outcome, row, metric, len(grid.file.seeds)) for outcome, row in same),
        ]
        for same in zip(*columns.values(), strict=True)
    ]
    marks = {
        place: mark
        for index, pairs in enumerate(columns.values(), 1)
        for place, mark in _marks(grid, [outcome for outcome, _ in pairs], index, metric).items()
    }
    sources = {
        (row, column): (outcome.cell.method, outcome.cell.column)
        for column, pairs in enumerate(columns.values(), 1)
        for row, (outcome, _) in enumerate(pairs)
    }
    notes = [
        *rules_of(grid, outcomes, rows, "Percent" if metric in IN_PERCENT else "Values"),
        *_about_marks(marks, rows),
    ]
    if metric.startswith("selection_"):
        notes.append("A method that reports no selection is scored on the labels that its model agrees with.")
    if metric not in SCORES:  # a method's own has no best, and so no marks
        lines, sources = [line for line in lines if any(line[1:])], {}
    title = f"{grid.file.name}: {'test accuracy' if metric == _ACCURACY else title_of(metric)}"
    return Sheet(
        title, ["Method", *columns], lines, notes, marks, *_grouped(grid, columns), grid.file.maths, sources
    )


def _figure(outcome: Outcome, row: Row, metric: str, wanted: int) -> str:
    if metric == _ACCURACY or not row["seeds"]:
        return _accuracy(row, wanted)
    values, digits = [*outcome.metric(metric).values()], 2 if metric in IN_PERCENT else 3
    text = " ± ".join(_number(value, digits) for value in mean_and_deviation(values) if value is not None)
    return text + (f" (n = {len(values)})" if 0 < len(values) < wanted else "")


def _marks(
    grid: Grid, outcomes: Sequence[Outcome], column: int, metric: str = _ACCURACY
) -> dict[tuple[int, int], str]:
    """Oracles do not compete, and nor does a method that lacks some seeds. A method's own metric has no best."""
    sign = -1 if metric in _LOWER_IS_BETTER else 1
    scores = {
        row: each.values(metric, sign)
        for row, each in enumerate(outcomes)
        if metric in SCORES and not each.listed("oracles")
    }
    scores = {row: own for row, own in scores.items() if len(own) == len(grid.file.seeds)}
    if len(scores) < 2:
        return {}
    means = {row: round(fmean(own.values()), 9) for row, own in scores.items()}
    best = max(means, key=means.__getitem__)
    tied = [
        row for row, own in scores.items() if (high := paired(own, scores[best])[2]) is not None and high >= 0
    ]
    return {(row, column): "tied" for row in tied} | {
        (row, column): "best" for row in means if means[row] == means[best]
    }


def _about_marks(marks: Mapping[tuple[int, int], str], rows: Sequence[Row]) -> list[str]:
    tied = " In italics are those that a paired t-test over the seeds cannot tell from it, at 5%."
    who = "best that is no oracle" if any(row["oracles"] for row in rows) else "best"
    return [f"The {who} is in bold.{tied if 'tied' in marks.values() else ''}"] if marks else []


def _grouped(grid: Grid, columns: Collection[str]) -> tuple[list[str], list[str]]:
    """By the first of several axes, or else by the name before a colon, as in symmetric:0.2."""
    mark = ", " if len(grid.cells[0].axes) > 1 else ":"
    groups, _, rests = zip(*(column.partition(mark) for column in columns), strict=True)
    if not all(rests) or len(set(groups)) == len(groups):
        return [], []
    return ["", *groups], ["Method", *rests]


def _beside_the_peer(grid: Grid, outcomes: Sequence[Outcome], rows: Sequence[Row]) -> Iterator[Sheet]:
    """One for each method but the baseline, and another for the data that was set aside."""
    baselines = {row["column"]: row for row in rows if row["method"] == grid.baseline}
    parts: dict[str, list[Row]] = {}
    for outcome, row in zip(outcomes, rows, strict=True):
        apart = ", set aside" if outcome.cell.setting("run.data") in grid.file.set_aside else ""
        if row["method"] != grid.baseline:
            parts.setdefault(f"{grid.file.name}: {row['method']} beside the peer{apart}", []).append(row)
    for title, part in parts.items():
        cells = {
            "Data": [row["column"] for row in part],
            "Accuracy": [_accuracy(row, len(grid.file.seeds)) for row in part],
            "Peer": [_spread(row, "peer_accuracy") for row in part],
            str(grid.baseline): [_spread(baselines[row["column"]], "accuracy") for row in part if baselines],
            "F1": [_spread(row, "f1", 3) for row in part],
            "Peer's F1": [_spread(row, "peer_f1", 3) for row in part],
            "Wrong": [_number(row["wrong"], 1) for row in part],
            "Estimated": [_number(row["estimated_wrong"], 1) for row in part],
            "By --probs": [_number(row["probs_estimated_wrong"], 1) for row in part],
            "Left by --probs": [_number(row["probs_left_wrong"], 1) for row in part],
        }
        cells = {name: texts for name, texts in cells.items() if any(texts)}
        notes = [
            "The peer is logistic regression or gradient boosting, chosen by cross-validation, under cleanlab.",
            "F1 is of the flags against the wrong labels. The last columns are percent of the labels: wrong; estimated "
            "by the run; estimated by an audit of the peer's probabilities; and wrong once its suggestions are taken.",
        ]
        for name, words, digits in (("accuracy", "points of accuracy", 2), ("f1", "F1", 3)):
            pairs = ((row[name], row[f"peer_{name}"]) for row in part)
            if gains := [own - other for own, other in pairs if None not in (own, other)]:
                mean, worst = (f"{gain:+.{digits}f}" for gain in (fmean(gains), min(gains)))
                notes.append(f"Gain on the peer, in {words}: {mean} on average, {worst} at worst.")
        yield Sheet(
            title,
            list(cells),
            [list(line) for line in zip(*cells.values(), strict=True)],
            notes + failures(part),
            sources={(index, 0): (row["method"], row["column"]) for index, row in enumerate(part)},
        )


def _name(*rows: Row) -> str:
    marks = (mark for key, mark in _MARKS.items() if any(row[key] for row in rows))
    return f"{rows[0]['method']} {''.join(marks)}".rstrip()


def _spread(row: Row, key: str, digits: int = 2) -> str:
    mean, deviation = row[key], row[f"{key}_std"]
    return " ± ".join(_number(value, digits) for value in (mean, deviation) if value is not None)


def _accuracy(row: Row, wanted: int | None = None) -> str:
    if not row["seeds"]:
        return "failed" if row["failed"] else "not run"
    return _spread(row, "accuracy") + ("" if wanted in (None, row["seeds"]) else f" (n = {row['seeds']})")


def _gain(row: Row, key: str) -> str:
    mean, low, high = (row[f"{key}_gain{end}"] for end in ("", "_low", "_high"))
    return "" if mean is None else f"{mean:+.2f}" if low is None else f"{mean:+.2f} ({low:+.2f}, {high:+.2f})"


def _number(value: float | None, digits: int) -> str:
    return "" if value is None else f"{value:.{digits}f}"


def _details(grid: Grid, column: str, outcomes: Sequence[Outcome], rows: Sequence[Row]) -> Sheet:
    chosen = any(row["epoch_chosen_by"] not in ("", "last epoch") for row in rows)
    untested = all(row["accuracy"] is None for row in rows)
    cells = {
        "Method": [_name(row) for row in rows],
        "Seeds": [f"{row['seeds']}" + (f", {row['failed']} failed" if row["failed"] else "") for row in rows],
        "Accuracy": [_accuracy(row) for row in rows],
        f"Gain on {grid.baseline}": [_gain(row, "accuracy") for row in rows],
        "Last epoch": [_spread(row, "last") for row in rows if chosen],
        "Noisy validation": [_number(row["validation_accuracy"], 2) for row in rows if untested],
        "T error": [_spread(row, "transition_error", 3) for row in rows],
        "Epochs": [_number(row["epochs"], 0) for row in rows],
        "Compute": [_number(row["compute"], 0) for row in rows],
        "Trials": [str(row["trials"]) for row in rows if grid.file.trials > 1],
        "Seconds": [_number(row["seconds"], 0) for row in rows],
        "Model": [row["model"] for row in rows if {row["model"] for row in rows} - {"", "the network"}],
        "Best on test †": [_spread(row, "best_on_test") for row in rows],
        "Published": [_spread(row, "published") for row in rows],
    }
    cells = {name: texts for name, texts in cells.items() if any(texts)}
    notes = rules_of(grid, outcomes, rows)
    if f"Gain on {grid.baseline}" in cells:
        notes.append("The gain is paired by seed, with its 95% interval.")
    if "T error" in cells:
        notes.append("T error is the mean L1 gap between a row of the estimate and the truth's, from 0 to 2.")
    if "Compute" in cells:
        notes.append(
            "Compute counts a run's passes through its networks, in epochs of plain training. "
            "Seconds also count its other work, such as fitting a panel."
        )
    if "Best on test †" in cells:
        notes.append(
            "† Best on test is an oracle: the test labels chose its epoch, as in some papers' tables."
        )
    if "Published" in cells:
        notes += protocol(grid)
    warned = [f"{o.cell.method} warned: {texts[0]}" for o in outcomes if (texts := o.listed("warnings"))]
    lines = [list(line) for line in zip(*cells.values(), strict=True)]
    marks = _marks(grid, outcomes, list(cells).index("Accuracy")) if "Accuracy" in cells else {}
    return Sheet(
        f"{grid.file.name}: {column}",
        list(cells),
        lines,
        notes + warned + _about_marks(marks, rows),
        marks,
        maths=grid.file.maths,
        sources={(row, 0): (each.cell.method, each.cell.column) for row, each in enumerate(outcomes)},
        warnings=warned,
    )
