"""Cross-validation: each fold is an ordinary run, which then predicts the samples that it never saw."""

import time
from collections.abc import Mapping
from typing import Any

import attrs
import torch
from torch import Tensor

from nlcore.api import before_review
from nlcore.auditing import unmixing
from nlcore.auditing.findings import HeldOut
from nlcore.config import Config
from nlcore.engine import Hardware, Job, Loop, Observer, Prepared, Recorder, Scorer, Silent
from nlcore.panel.verdict import Verdict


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
    config: Config, whole: Prepared, hardware: Hardware, folds: Tensor, sizes: Tensor, observer: Observer
) -> HeldOut:
    """`folds` has one entry for each labelled sample. The T is the estimator's, averaged over the folds."""
    splits, device, numbers = whole.splits, hardware.device, folds.unique().tolist()
    logits, matrices, warnings = torch.zeros(len(folds), len(splits.data.classes)), [], dict[str, None]()
    rows, others = splits.train_rows, torch.zeros(len(splits.unlabelled_rows), logits.shape[1])
    labels = before_review(splits.data, splits.labels)[0][rows]
    tested = []
    observer.pass_started("folds", len(numbers))
    for done, fold in enumerate(numbers):
        trained, unseen = rows[folds != fold], torch.cat([rows[folds == fold], splits.unlabelled_rows])
        part = attrs.evolve(splits, train_rows=trained, validation_rows=unseen[:0])
        job = Job(config, attrs.evolve(whole, splits=part), hardware, Silent())
        job.observer, scorer = _Fold(observer, done, sum(stage.epochs for stage in job.stages)), Scorer(job)
        Loop(job, scorer, Recorder(job, None, 0, time.perf_counter())).run(None)
        feed = attrs.evolve(job.train, rows=unseen.to(device), labels=splits.labels[unseen].to(device))
        answers = torch.cat(list(feed.logits(job.strategy.predictors()))).cpu()
        logits[folds == fold], unlabelled = answers.tensor_split([len(unseen) - len(others)])
        others += unlabelled / len(numbers)
        if "estimator" in config.chosen and (estimate := scorer.estimate()):
            matrices.append(estimate.matrix)
        tested += [] if (own := scorer.test_logits()) is None else [own]
        warnings |= dict.fromkeys(job.progress.warnings)
    observer.advanced(len(numbers))
    guesses, transition = logits.argmax(1), torch.stack(matrices).mean(0) if matrices else None
    if transition is None and "utilizer" in config.chosen:  # its network models the noisy labels
        logits = unmixing.unmixed(logits, labels)
    matrix = unmixing.on_hard_samples(logits, labels).matrix if transition is None else transition
    verdict = Verdict(logits, matrix, 1, sizes, guesses=guesses, unlabelled=others if len(others) else None)
    return HeldOut(
        verdict, labels, transition, list(warnings), torch.stack(tested).mean(0) if tested else None
    )
