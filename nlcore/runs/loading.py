"""Opens a finished run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from nlcore.api import Backbone, UsageError
from nlcore.config import AnyPath, Request, build_plugin, choose_plugin
from nlcore.store import CONFIG, ISSUES, MODEL, ModelFile, Result, RunFolder, issues


def load(out: AnyPath, /, *, backbone: Backbone | nn.Module | None = None) -> Result:
    """A finished run's model, class names, T and figures.

    Args:
        out: The run's folder.
        backbone: The run's own, if that was an unregistered object.

    Example:
        logits = nlcore.load("runs/first").model(inputs)
    """
    folder = RunFolder(Path(out))
    saved = read_model(folder, backbone)
    return result_of(saved, folder, *folder.read_results(), issues.read(folder.path / ISSUES))


def read_model(folder: RunFolder, backbone: object) -> ModelFile:
    folder.require_run()
    if not folder.finished:
        raise UsageError(f"The run in {folder.path} has not finished. Finish it with `nl resume`.")
    request = Request.of({"config": folder.path / CONFIG, "backbone": backbone})
    head = build_plugin(request, Backbone, named, {}).plugin if (named := request.named("head")) else None
    return ModelFile.read(folder.path / MODEL, choose_plugin(request, Backbone).plugin, head)


def result_of(
    saved: ModelFile,
    folder: RunFolder | None,
    record: Mapping[str, Any],
    metrics: Sequence[Mapping[str, Any]],
    suspects: issues.Issues | None,
) -> Result:
    figures = ("test_accuracy", "test_accuracy_last", "transition_error", "noise_rate", "seconds")
    return Result(
        model=saved.model,
        classes=tuple(saved.classes),
        transition=saved.transition,
        issues=suspects,
        out=folder.path if folder else None,
        record=record,
        metrics=tuple(metrics),
        **{name: record[name] for name in figures},
    )
