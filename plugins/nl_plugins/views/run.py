"""A run's report: its curves, T, and each class's results."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from nl_plugins.views.page import heat_map, interval, known, page, percent, settings


def run_page(
    record: Mapping[str, Any],
    metrics: Sequence[Mapping[str, Any]],
    classes: Sequence[str],
    transition: Tensor | None,
    confusion: Tensor | None,
    files: Sequence[str],
) -> str:
    error, variation = record["transition_error"], record["transition_variation"]
    parts = ("data", "noise", "estimator", "utilizer", "strategy", "predictor", "backbone", "head", "seed")
    figures = {
        "Test accuracy": percent(record["test_accuracy"]),
        "True test accuracy, by the random check": interval(record["test_accuracy_interval"]),
        "Wrong labels, by the random check": interval(record["noise_rate_interval"]),
        "At the last epoch": percent(record["test_accuracy_last"]),
        "Agree with noisy validation labels": percent(record["validation_accuracy"]),
        "Wrong training labels": percent(record["noise_rate"]),
        "T error": None if error is None else f"{error:.3f}",
        "T(x) varies by, from 0 to 2": None if variation is None else f"{variation:.3f}",
    }
    # The stage that ends a run chooses its epoch, and the curves count those of all stages.
    stage, chosen = metrics[-1]["stage"] if metrics else None, record["chosen_epoch"]
    kept = next(
        (index for index, line in enumerate(metrics) if (line["stage"], line["epoch"]) == (stage, chosen)),
        None,
    )
    within = f" (epoch {chosen} of '{stage}')" if kept is not None and kept + 1 != chosen else ""
    facts = settings(record, *parts) | {
        "Epoch kept": f"{chosen if kept is None else kept + 1}{within}, by {record['chosen_by']}",
        "Oracles": ", ".join(record["oracles"]) or None,
        "Seconds": f"{record['seconds']:.0f}",
    }
    data = {
        "classes": list(classes),
        "figures": known(figures),
        "settings": known(facts),
        "warnings": record["warnings"],
        "notes": record["notes"],
        "files": files,
        "keptEpoch": kept,
        "confusion": heat_map(confusion),
        "metrics": list(metrics),
        "counts": record["per_class"],
        "kept": None if transition is None else transition.diagonal().double().round(decimals=3).tolist(),
        "transition": heat_map(transition),
    }
    return page("run", data)
