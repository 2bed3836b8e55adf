"""Cross-validation: each fold is an ordinary run, which then predicts the samples that it never saw."""

import hashlib
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import attrs
import torch
from torch import Tensor

from nlcore.api import before_review
from nlcore.apps.audit import unmixing
from nlcore.apps.audit.findings import HeldOut
from nlcore.config import Config
from nlcore.engine import (
    Hardware,
    Job,
    Loop,
    Observer,
    Prepared,
    Recorder,
    Scorer,
    Silent,
    checksum_of,
    some_inputs,
)
from nlcore.panel.out_of_fold import OutOfFold
from nlcore.runs import versions
from nlcore.store import AuditFolder, Part


@attrs.define
class _Fold(Silent):
    """Shows a fold's stages as one stretch of the audit's bar."""

    _observer: Observer
    _done: float
    _epochs: int

    def epoch_ended(self, metrics: Mapping[str, Any]) -> None:
        self._done += 1 / self._epochs
        self._observer.advanced(self._done)


def _trained_without(
    config: Config, whole: Prepared, hardware: Hardware, left_out: Tensor, observer: Observer, done: int
) -> Part:
    splits, device = whole.splits, hardware.device
    unseen = torch.cat([splits.train_rows[left_out], splits.unlabelled_rows])
    part = attrs.evolve(splits, train_rows=splits.train_rows[~left_out], validation_rows=unseen[:0])
    job = Job(config, attrs.evolve(whole, splits=part), hardware, Silent())
    job.observer, scorer = _Fold(observer, done, sum(stage.epochs for stage in job.stages)), Scorer(job)
    Loop(job, scorer, Recorder(job, None, 0, time.perf_counter())).run(None)
    feed = attrs.evolve(job.train, rows=unseen.to(device), labels=splits.labels[unseen].to(device))
    tensors = {"unseen": torch.cat(list(feed.logits(job.strategy.predictors()))).cpu()}
    if "estimator" in config.chosen and (estimate := scorer.estimate()):
        tensors["matrix"] = estimate.matrix
    if (tested := scorer.test_logits()) is not None:
        tensors["test"] = tested
    return {"warnings": job.progress.warnings}, tensors


def _identity(config: Config, whole: Prepared, folds: Tensor) -> str:
    """Of all that a fold rests on, so that another audit in the same folder takes none of them."""
    tables = config.tables()
    del tables["data"]["workers"]
    test = whole.splits.data.test
    data = whole.splits.fingerprint(), checksum_of(None, folds, some_inputs(test) if test else None)
    causes = (tables, config.code_checksums(), data, whole.splits.reviews_checksum(), versions())
    return hashlib.sha256(repr(causes).encode()).hexdigest()[:24]


def cross_validate(
    config: Config,
    whole: Prepared,
    hardware: Hardware,
    folds: Tensor,
    sizes: Tensor,
    observer: Observer,
    folder: AuditFolder | None,
) -> HeldOut:
    """`folds` has one entry for each labelled sample. The T is the estimator's, averaged over the folds."""
    splits, numbers = whole.splits, folds.unique().tolist()
    logits, matrices, warnings = torch.zeros(len(folds), len(splits.data.classes)), [], dict[str, None]()
    others, tested = torch.zeros(len(splits.unlabelled_rows), logits.shape[1]), []
    labels = before_review(splits.data, splits.labels)[0][splits.train_rows]
    identity = _identity(config, whole, folds) if folder else ""
    observer.pass_started("folds", len(numbers))
    for done, fold in enumerate(numbers):
        key = f"{identity}-{fold}.safetensors"
        if not (part := hardware.on_main(partial(folder.kept, key)) if folder else None):
            part = _trained_without(config, whole, hardware, folds == fold, observer, done)
            if folder:
                hardware.on_main(partial(folder.keep, key, part))
        facts, tensors = part
        logits[folds == fold], unlabelled = tensors["unseen"].tensor_split(
            [len(tensors["unseen"]) - len(others)]
        )
        others += unlabelled / len(numbers)
        matrices += [tensors["matrix"]] if "matrix" in tensors else []
        tested += [tensors["test"]] if "test" in tensors else []
        warnings |= dict.fromkeys(facts["warnings"])
    observer.advanced(len(numbers))
    guesses, transition = logits.argmax(1), torch.stack(matrices).mean(0) if matrices else None
    if transition is None and "utilizer" in config.chosen:  # its network models the noisy labels
        logits = unmixing.unmixed(logits, labels)
    matrix = unmixing.on_hard_samples(logits, labels).matrix if transition is None else transition
    out_of_fold = OutOfFold(
        logits, matrix, 1, sizes, guesses=guesses, unlabelled=others if len(others) else None
    )
    return HeldOut(
        out_of_fold, labels, transition, list(warnings), torch.stack(tested).mean(0) if tested else None
    )
