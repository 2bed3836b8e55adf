"""A run's report: its curves, T, and each class's results."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from nl_plugins.views.page import heat_map, known, page, percent, settings


def run_page(
    record: Mapping[str, Any],
    metrics: Sequence[Mapping[str, Any]],
    classes: Sequence[str],
    transition: Tensor | None,
) -> str:
    error, variation = record["transition_error"], record["transition_variation"]
    parts = ("data", "noise", "estimator", "utilizer", "strategy", "backbone", "head", "seed")
    figures = {
        "Test accuracy": percent(record["test_accuracy"]),
        "At the last epoch": percent(record["test_accuracy_last"]),
        "Agree with noisy validation labels": percent(record["validation_accuracy"]),
        "Wrong training labels": percent(record["noise_rate"]),
        "T error": None if error is None else f"{error:.3f}",
        "T(x) varies by, from 0 to 2": None if variation is None else f"{variation:.3f}",
    }
    facts = settings(record, *parts) | {
        "Epoch kept": f"{record['chosen_epoch']}, by {record['chosen_by']}",
        "Oracles": ", ".join(record["oracles"]) or None,
        "Seconds": f"{record['seconds']:.0f}",
    }
    data = {
        "classes": list(classes),
        "figures": known(figures),
        "settings": known(facts),
        "warnings": record["warnings"],
        "notes": record["notes"],
        "metrics": list(metrics),
        "counts": record["per_class"],
        "kept": None if transition is None else transition.diagonal().double().round(decimals=3).tolist(),
        "transition": heat_map(transition),
    }
    return page("run", data)
