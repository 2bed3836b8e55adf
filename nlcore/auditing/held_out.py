"""Cross-validation: each fold is an ordinary run, which then predicts the samples that it never saw."""

import time
from collections.abc import Mapping
from typing import Any

import attrs
import torch
from torch import Tensor

from nlcore.engine.feed import Feed
from nlcore.engine.job import Job
from nlcore.engine.loop import Loop
from nlcore.engine.recorder import Recorder
from nlcore.engine.scoring import Scorer
from nlcore.observer import Observer, Silent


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


def cross_validate(job: Job, folds: Tensor, observer: Observer) -> HeldOut:
    whole, device, numbers = job.splits, job.hardware.device, folds.unique().tolist()
    logits, matrices, warnings = torch.zeros(len(folds), len(whole.data.classes)), [], dict[str, None]()
    observer.pass_started("folds", len(numbers))
    for done, fold in enumerate(numbers):
        trained, unseen = (folds != fold).nonzero().squeeze(1), (folds == fold).nonzero().squeeze(1)
        job.observer = _Fold(observer, done, sum(stage.epochs for stage in job.stages))
        job.assemble(attrs.evolve(whole, train_rows=trained, validation_rows=unseen[:0]))
        scorer, context = Scorer(job), job.context
        Loop(job, scorer, Recorder(job, None, 0, time.perf_counter())).run(None)
        feed = Feed(context._train.store, unseen.to(device), whole.labels[unseen].to(device))
        logits[unseen] = torch.cat(list(context._logits(job.strategy.predictors(), feed))).cpu()
        if job.config.estimator and (matrix := scorer.transition()[0]) is not None:
            matrices.append(matrix)
        warnings |= dict.fromkeys(context._progress.warnings)
    observer.advanced(len(numbers))
    transition = torch.stack(matrices).mean(0) if matrices else None
    return HeldOut(
        logits, transition is None and job.config.utilizer is not None, transition, tuple(warnings)
    )
