"""Trains a job to its end, and stores what it gives."""

import copy
import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from nlcore.api import NO_LABEL, Calibration, Encoder, FittedNetwork, Model, discover
from nlcore.config import KINDS, changes_of, marked
from nlcore.engine import (
    OF_AN_EPOCH,
    SCORES,
    SELECTION,
    Estimate,
    FrozenNetwork,
    Job,
    Loop,
    Predictions,
    Recorder,
    Scorer,
    SharedWarmUp,
    at_the_kept_epoch,
    calibration_of,
    with_class_weights,
)
from nlcore.io import FORMAT_VERSION
from nlcore.runs import diagnostics
from nlcore.runs.loading import result_of
from nlcore.runs.origin import origin_of, require_same_job
from nlcore.runs.random_check import accuracy_interval, noise_rate_interval
from nlcore.runs.run_labels import report_of
from nlcore.runs.transitions import Estimators
from nlcore.store import (
    ESTIMATOR,
    MODEL,
    REPORT,
    Checkpoint,
    EstimatorFile,
    ModelFile,
    Origin,
    Result,
    RunFolder,
    capture,
    shareable,
    versions,
)

Recording = Callable[..., Recorder]


def train(
    job: Job,
    folder: RunFolder | None,
    checkpoint: Checkpoint | None,
    started: float,
    warm_ups: Path | None = None,
    recorder: Recording = Recorder,
    bench: Path | None = None,
) -> Result:
    """Runs that name the same folder of `warm_ups` do each warm-up once. `bench` is the folder of a run's bench."""
    fingerprint, code = job.prepared.original.fingerprint() if folder else 0, job.config.code_checksums()
    shared = SharedWarmUp(warm_ups, job, fingerprint) if warm_ups and job.warm_up_recipe else None
    origin = origin_of(job) if folder else None
    if checkpoint and origin:
        require_same_job(job, checkpoint, fingerprint, origin)
        origin = checkpoint.origin or origin
    progress = job.progress
    writable = folder if job.hardware.is_main else None
    if writable:
        writable.reset_metrics(progress.metrics)
        job.observer.folder_opened(writable.path)
    scorer, records = Scorer(job), recorder(job, writable, fingerprint, started, origin)
    with closing(records):
        Loop(job, scorer, records).run(checkpoint, shared)
        identity = {"data_checksum": fingerprint or None, "code_checksums": code, **_about(origin)}
        return _conclude(job, scorer, records, folder, identity, bench)


def _conclude(
    job: Job,
    scorer: Scorer,
    records: Recorder,
    folder: RunFolder | None,
    identity: dict[str, Any],
    bench: Path | None,
) -> Result:
    """Scores the trained job, and writes its files."""
    progress, writable = job.progress, folder if job.hardware.is_main else None
    estimate = scorer.estimate()
    calibration = calibration_of(job, estimate.matrix if estimate else None)
    # For the model's answers, and not for the list of wrong labels.
    weighted = with_class_weights(job, calibration)
    scores, per_class, confusion = scorer.test_results(weighted)
    record, seconds = _record(job, scores["test_accuracy"], estimate), records.seconds
    record |= scores | scorer.of_training_labels() | _from_the_epochs(job)
    transition, (report, predictions) = (
        estimate.matrix if estimate else None,
        report_of(job, estimate, calibration),
    )
    warnings = [*diagnostics.about_t(job, estimate, record["validation_accuracy"])] if estimate else []
    if report and (estimate or predictions or report.pooled or job.lists_by_dynamics_alone):
        clean = job.splits.truth.right_labels if job.splits.truth else None
        trusted = bool(report.pooled) or not diagnostics.is_near_chance(job, predictions)
        record |= report.figures(trusted) | report.scores(clean)
    record |= _intervals(job, scorer, predictions)
    if report and predictions:
        predicted = torch.arange(len(predictions.groups))
        warnings += diagnostics.about_labels(
            predictions, report.error_scores.of_rows(predicted), report.labels[predicted], job.context.classes
        )
        warnings += diagnostics.about_small_classes(predictions, job.context.classes)
    for warning in (*warnings, *diagnostics.about_model(job, predictions)):
        job.context.warn(warning)
    estimators = _estimators(job) if estimate and estimate.variation is not None else None
    if estimate and estimate.class_variation is not None:
        per_class["variation"] = estimate.class_variation.double().round(decimals=4).tolist()
    record |= {"seconds": round(seconds, 2), "per_class": per_class} | identity
    records.run_ended(record)
    data = job.prepared.original.data
    saved = ModelFile(
        _portable_model(job, weighted),
        data.classes,
        data.train.shape,
        data.columns,
        transition,
        data.reading,
    )
    if writable:
        writable.write(MODEL, lambda path: saved.write(path, job.config.plugin("backbone")))
        if transition is not None:
            writable.write_transition(transition, saved.classes)
        if estimators:
            writable.write(ESTIMATOR, estimators.stored.write)
        if report:
            report.write(writable)
        names = {kind: marked(record[kind], record["changes"]) for kind in KINDS if record[kind]}
        flags = (
            report.error_scores.flagged[report.labels != NO_LABEL]
            if report and "wrong_left" in record
            else None
        )
        page = discover().function("view of a run")(
            record=shareable(record | names),
            metrics=progress.metrics,
            classes=saved.classes,
            transition=transition,
            true_transition=None if transition is None else scorer.true_transition(),
            kept_range=estimate and estimate.kept_range,
            confusion=confusion,
            flagged=None if flags is None else (int(flags.sum()), len(flags)),
            curves_are_the_model_s=job.delivers_what_it_scored,
            options=shareable(progress.options),
            bench=bench and Path(os.path.relpath(bench / REPORT, writable.path)).as_posix(),
            files=writable.tables(),
        )
        writable.write_text(REPORT, page)
        writable.finish(record)
    suspects, backbone = report.issues() if report else None, job.config.plugin("backbone")
    return result_of(saved, backbone, folder, record, progress.metrics, suspects, estimators)


def _intervals(job: Job, scorer: Scorer, predictions: Predictions | None) -> dict[str, Any]:
    data = job.splits.data
    with job.hardware.full_precision():
        logits = scorer.test_logits() if data.test_reviews else None
    return {
        "noise_rate_interval": noise_rate_interval(data, predictions, job.seed),
        "test_accuracy_interval": accuracy_interval(data, logits, job.seed),
    }


def _about(origin: Origin | None) -> dict[str, Any]:
    """A run without a folder has none."""
    return {
        "backbone_revision": origin and origin.revision,
        "backbone_checksum": origin and origin.weights,
        "versions_at_start": origin.versions if origin and origin.versions != versions() else None,
    }


def _estimators(job: Job) -> Estimators:
    config = job.config
    states = [capture({"estimator": learner.estimator}).cloned("cpu") for learner in job.learners]
    stored = EstimatorFile(
        states, job.train.labels.cpu(), config.tables()["train"], job.context.has_validation
    )
    return Estimators(stored, config.chosen["estimator"], config.trained_backbone.plugin)


def _portable_model(job: Job, calibration: Calibration) -> Model:
    networks, frozen, supplement = job.strategy.predictors(), job.prepared.frozen, job.prepared.supplement
    if isinstance(networks[0], FrozenNetwork):  # it is stored as the model of `--freeze` is
        networks = [networks[0].fitted]
    elif not job.config.run.freeze:
        frozen = supplement = None
    model = copy.deepcopy(Model(networks, frozen, supplement, calibration))
    for module in model.modules():
        if isinstance(module, Encoder):
            module.runner = None
    return model.cpu().eval()


def _parts_of_model(job: Job) -> list[str]:
    fitted = [isinstance(network, FittedNetwork | FrozenNetwork) for network in job.strategy.predictors()]
    parts = {
        "frozen backbone": job.config.run.freeze or job.stays_frozen,
        "predictor": any(fitted),
        "trained network": not all(fitted),
    }
    return [name for name, is_part in parts.items() if is_part]


def _record(job: Job, accuracy: float | None, estimate: Estimate | None) -> dict[str, Any]:
    progress, truth, last = job.progress, job.splits.truth, job.progress.test_accuracy_last
    tested = [line["test_accuracy"] for line in progress.metrics if line.get("test_accuracy") is not None]
    return {
        "format_version": FORMAT_VERSION,
        **{kind: job.config.label(kind) for kind in (*KINDS, "head")},
        "seed": job.seed,
        "changes": changes_of(job.config),
        "delivered": job.strategy.delivered(),
        "delivered_parts": _parts_of_model(job),
        "learned_from_validation": job.learns_from_validation,
        "validation_samples": len(job.validation),
        "test_accuracy": accuracy,
        "test_accuracy_last": accuracy if last is None else last,
        "test_accuracy_best": max(tested) if tested else None,
        "validation_accuracy": job.context.validation_accuracy(job.strategy.predictors()),
        "chosen_epoch": progress.chosen_epoch,
        "chosen_by": progress.chosen_by,
        "transition_error": estimate.error if estimate else None,
        "transition_variation": estimate.variation if estimate else None,
        "estimated_noise_rate": None,
        "flag_f1": None,
        "noise_rate": truth.rate if truth else None,
        "nominal_noise_rate": truth.nominal_rate if truth else None,
        "oracles": progress.oracles,
        "notes": progress.notes,
        "warnings": progress.warnings,
        "processes": job.hardware.processes,
        "versions": versions(),
        "hardware": {**job.hardware.describe(), "precision": job.settings.train.precision},
    }


def _from_the_epochs(job: Job) -> dict[str, Any]:
    lines = job.progress.metrics
    latest = at_the_kept_epoch(lines, job.progress.chosen_epoch)
    costs = [line["compute"] for line in lines] + [job.plain_epochs(job.progress.work_between_stages)]
    return {name: latest[name] for name in SELECTION if name in latest} | {
        "compute": None if None in costs else round(sum(filter(None, costs)), 2),
        "logged": {name: value for name, value in latest.items() if name not in (*OF_AN_EPOCH, *SCORES)},
    }
