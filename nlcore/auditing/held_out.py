"""Cross-validation: each fold is an ordinary run, which then predicts the samples that it never saw."""

import time
from collections.abc import Mapping
from typing import Any

import attrs
import torch
from torch import Tensor

from nlcore.config import Config
from nlcore.engine import Hardware, Job, Loop, Observer, Prepared, Recorder, Scorer, Silent


@attrs.frozen(eq=False)
class HeldOut:
    logits: Tensor
    """(N, K)"""
    noisy: bool
    """Whether they model the noisy labels, as plain cross-entropy does, and not the clean classes."""
    transition: Tensor | None = None
    """The estimator's T, averaged over the folds, if there is an estimator."""
    warnings: tuple[str, ...] = ()


@attrs.define
class _Fold(Silent):
    """Shows a fold's stages as one stretch of the audit's bar."""

    _observer: Observer
    _done: float
    _epochs: int

    def epoch_ended(self, metrics: Mapping[str, Any]) -> None:
        self._done += 1 / self._epochs
        self._observer.advanced(self._done)


def cross_validate(
    config: Config, whole: Prepared, hardware: Hardware, folds: Tensor, observer: Observer
) -> HeldOut:
    splits, device, numbers = whole.splits, hardware.device, folds.unique().tolist()
    logits, matrices, warnings = torch.zeros(len(folds), len(splits.data.classes)), [], dict[str, None]()
    observer.pass_started("folds", len(numbers))
    for done, fold in enumerate(numbers):
        trained, unseen = (folds != fold).nonzero().squeeze(1), (folds == fold).nonzero().squeeze(1)
        part = attrs.evolve(splits, train_rows=trained, validation_rows=unseen[:0])
        job = Job(config, attrs.evolve(whole, splits=part), hardware, Silent())
        job.observer, scorer = _Fold(observer, done, sum(stage.epochs for stage in job.stages)), Scorer(job)
        Loop(job, scorer, Recorder(job, None, 0, time.perf_counter())).run(None)
        feed = attrs.evolve(job.train, rows=unseen.to(device), labels=splits.labels[unseen].to(device))
        logits[unseen] = torch.cat(list(feed.logits(job.strategy.predictors()))).cpu()
        if "estimator" in config.chosen and (estimate := scorer.estimate()):
            matrices.append(estimate.matrix)
        warnings |= dict.fromkeys(job.progress.warnings)
    observer.advanced(len(numbers))
    transition = torch.stack(matrices).mean(0) if matrices else None
    return HeldOut(logits, transition is None and "utilizer" in config.chosen, transition, tuple(warnings))
