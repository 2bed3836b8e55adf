"""A run's report: what it delivered and why, its curves, T, and each class's results."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
from torch import Tensor

from nl_plugins.views.page import heat_map, interval, known, page, percent, settings

_CHOICE = "The model is"  # how the shipped strategies begin the note on their choice
_FAR = 0.03  # of accuracy
_RULES = {
    "last epoch": "The last epoch is kept.",
    "noisy validation accuracy": (
        "The epoch kept is the latest whose agreement with the noisy validation labels is within one standard error "
        "of the best. No test label had a say."
    ),
}
_T_ERROR = (
    "T error is the sum of the absolute gaps between a row of the estimate and the true row, as a mean over the rows: "
    "0 is exact, and 2 the most."
)
_T_OF_X = "For T(x), a matrix shows each class's mean row, and the error compares each sample's own."


@attrs.frozen(kw_only=True, eq=False)
class _Run:
    record: Mapping[str, Any]
    metrics: Sequence[Mapping[str, Any]]
    classes: Sequence[str]
    transition: Tensor | None
    true_transition: Tensor | None
    kept_range: Tensor | None
    """(K, 2): the 10th and 90th percentile of T(x)'s diagonal, among each class's samples."""
    confusion: Tensor | None
    flagged: tuple[int, int] | None
    """How many labels, of how many."""
    curves_are_the_model_s: bool
    options: Mapping[str, object]
    bench: str | None
    """The path to its bench's page."""
    files: Sequence[str]

    @property
    def kept_line(self) -> int | None:
        """Of the metrics. The stage that ends a run chooses its epoch, and the curves count those of all stages."""
        if not (self.metrics and self.curves_are_the_model_s):
            return None
        kept = self.metrics[-1]["stage"], self.record["chosen_epoch"]
        return next(
            (index for index, line in enumerate(self.metrics) if (line["stage"], line["epoch"]) == kept), None
        )


def run_page(**facts: Any) -> str:
    run = _Run(**facts)
    record, estimate = run.record, heat_map(run.transition)
    objects = [record[kind] for kind in ("data", "noise", "estimator", "utilizer", "strategy", "backbone")]
    source = "DATA" if record["data"].startswith("python-") else shlex.quote(record["data"])
    data = {
        "classes": list(run.classes),
        "delivered": f"The model is {record['delivered']}.",
        "why": [*_why(run)],
        "figures": known(_figures(run)),
        "settings": known(_settings(run)),
        "warnings": [*record["warnings"], *_about_a_fall(run)],
        "notes": [note for note in record["notes"] if not note.startswith(_CHOICE)],
        "files": run.files,
        "bench": run.bench,
        "suspects": run.flagged
        and f"{run.flagged[0]:,} of {run.flagged[1]:,} labels are flagged as likely wrong.",
        "auditCommand": None if record["noise"] else f"nl audit {source}",  # which would see no planted noise
        "usesObjects": any(str(name).startswith("python-") for name in objects),
        "options": [f"{key}={value}" for key, value in run.options.items()],
        "keptEpoch": run.kept_line,
        "aboutCurves": ""
        if run.curves_are_the_model_s
        else "These are of a network that trained and is not the model.",
        "metrics": list(run.metrics),
        "counts": record["per_class"],
        "kept": _rounded(None if run.transition is None else run.transition.diagonal()),
        "keptRange": _rounded(run.kept_range),
        "transition": estimate,
        "trueTransition": estimate and heat_map(run.true_transition, estimate["classes"]),
        "aboutT": " ".join(
            text
            for text, figure in ((_T_ERROR, "transition_error"), (_T_OF_X, "transition_variation"))
            if record[figure] is not None
        ),
        "confusion": heat_map(run.confusion),
    }
    return page("run", data, "heat")


def _rounded(values: Tensor | None) -> list[Any] | None:
    return None if values is None else values.double().round(decimals=3).tolist()


def _why(run: _Run) -> Iterator[str]:
    record, kept = run.record, run.kept_line
    if "predictor" in record["delivered_parts"] and record["predictor"] == "panel":
        yield "The panel is a stacked ensemble of classifiers on the features, fitted in folds. It has no epochs."
    yield from (note.partition(". ")[2] for note in record["notes"] if note.startswith(_CHOICE))
    if kept is not None:
        chosen, stage = record["chosen_epoch"], run.metrics[kept]["stage"]
        within = f" (epoch {chosen} of '{stage}')" if kept + 1 != chosen else ""
        yield f"Epoch kept: {kept + 1}{within}. {_RULES.get(record['chosen_by'], '')}"


def _settings(run: _Run) -> dict[str, object]:
    record, parts = run.record, ["data", "noise", "estimator", "utilizer", "strategy", "predictor"]
    if "trained network" in record["delivered_parts"]:
        parts += ["backbone", "head"]
    elif "frozen backbone" in record["delivered_parts"]:
        parts += ["backbone"]
    return settings(record, *parts, "seed") | {
        "Oracles": ", ".join(record["oracles"]) or None,
        "Seconds": f"{record['seconds']:.0f}",
    }


def _figures(run: _Run) -> dict[str, object]:
    record = run.record
    error, variation, last = (
        record[key] for key in ("transition_error", "transition_variation", "test_accuracy_last")
    )
    return {
        "Test accuracy": percent(record["test_accuracy"]),
        "True test accuracy, by the random check": interval(record["test_accuracy_interval"]),
        "Wrong before any review, by the random check": interval(record["noise_rate_interval"]),
        "At the last epoch": None if run.kept_line in (None, len(run.metrics) - 1) else percent(last),
        "Agree with noisy validation labels": percent(record["validation_accuracy"]),
        "Wrong training labels": percent(record["noise_rate"]),
        "T error, from 0 to 2": None if error is None else f"{error:.3f}",
        "T(x) varies by, from 0 to 2": None if variation is None else f"{variation:.3f}",
    }


def _about_a_fall(run: _Run) -> Iterator[str]:
    """Only the page says it, as it reads the test labels."""
    if (kept := run.kept_line) is None:
        return
    pairs = {
        "Test accuracy": (run.record["test_accuracy"], run.record["test_accuracy_last"]),
        "Agreement with the validation labels": [
            run.metrics[index]["validation_accuracy"] for index in (kept, -1)
        ],
    }
    for name, (then, at_the_end) in pairs.items():
        if then is not None and at_the_end is not None and then - at_the_end > _FAR:
            yield (
                f"{name} fell from {then:.1%} to {at_the_end:.1%} after the kept epoch. So the result rests on "
                "the choice of epoch, and may vary much between seeds."
            )
            return
