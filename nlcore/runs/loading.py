"""Opens a finished run."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from nlcore.api import Backbone, Estimator, UsageError
from nlcore.config import AnyPath, Request, build_plugin, choose_plugin
from nlcore.migrations.checkpoints import t_may_vary
from nlcore.runs.native import native_model
from nlcore.runs.transitions import Estimators, transition_for
from nlcore.store import CONFIG, ESTIMATOR, ISSUES, MODEL, EstimatorFile, ModelFile, Result, RunFolder, issues


def load(
    out: AnyPath, /, *, backbone: Backbone | nn.Module | None = None, estimator: Estimator | None = None
) -> Result:
    """A finished run's model, class names, T and figures.

    Args:
        out: The run's folder.
        backbone: The run's own, if that was an unregistered object.
        estimator: Likewise; only `Result.transition_for` needs it.

    Example:
        logits = nlcore.load("runs/first").model(inputs)
    """
    folder = RunFolder(Path(out))
    (saved, trained), (record, metrics) = read_model(folder, backbone), folder.read_results()
    stored = partial(_estimators, folder.path, estimator, trained)
    estimators = stored if t_may_vary(record) else None
    return result_of(
        saved, saved.backbone, folder, record, metrics, issues.read(folder.path / ISSUES), estimators
    )


def read_model(folder: RunFolder, backbone: object) -> tuple[ModelFile, Backbone]:
    """Also the backbone that trained, which is the head's if another was frozen."""
    folder.require_run()
    if not folder.finished:
        raise UsageError(f"The run in {folder.path} has not finished. Finish it with `nl resume`.")
    request = Request.of({"config": folder.path / CONFIG, "backbone": backbone})
    head = build_plugin(request, Backbone, named, {}).plugin if (named := request.named("head")) else None
    chosen = choose_plugin(request, Backbone).plugin
    return ModelFile.read(folder.path / MODEL, chosen, head), head or chosen


def _estimators(path: Path, estimator: Estimator | None, backbone: Backbone) -> Estimators:
    if not (path / ESTIMATOR).exists():
        raise UsageError(
            f"{path} has no {ESTIMATOR}, so only its mean T is known. Repeat it: nl run --config {path / CONFIG}"
        )
    request = Request.of({"config": path / CONFIG, "estimator": estimator})
    return Estimators(EstimatorFile.read(path / ESTIMATOR), choose_plugin(request, Estimator), backbone)


def result_of(
    saved: ModelFile,
    backbone: Backbone | None,
    folder: RunFolder | None,
    record: Mapping[str, Any],
    metrics: Sequence[Mapping[str, Any]],
    suspects: issues.Issues | None,
    estimators: Estimators | Callable[[], Estimators] | None,
) -> Result:
    figures = ("test_accuracy", "test_accuracy_last", "transition_error", "noise_rate", "seconds")
    return Result(
        model=saved.model,
        classes=tuple(saved.classes),
        transition=saved.transition,
        issues=suspects,
        out=folder.path if folder else None,
        record=record,
        saved=saved,
        transition_for=partial(transition_for, saved, estimators),
        native_model=partial(native_model, saved.model, backbone),
        metrics=tuple(metrics),
        **{name: record[name] for name in figures},
    )
