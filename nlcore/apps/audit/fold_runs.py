"""`Task.train_network`: each fold is an ordinary run, which then predicts the samples that it never saw."""

import hashlib
import time
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import attrs
import torch
from torch import Tensor

from nlcore.api import OutOfFold, Transition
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
from nlcore.runs import training_logits, versions
from nlcore.store import AuditFolder, Part


@attrs.define
class _FoldProgress(Silent):
    """Shows a fold's stages as one stretch of the audit's bar."""

    _observer: Observer
    _done: float
    _step: float

    def epoch_ended(self, metrics: Mapping[str, Any]) -> None:
        self._done += self._step
        self._observer.advanced(self._done)


@attrs.define(eq=False, slots=False)
class FoldRuns:
    """A finished fold is kept in the folder, so that a killed audit goes on from it."""

    _config: Config
    _whole: Prepared
    _hardware: Hardware
    _observer: Observer
    _folder: AuditFolder | None
    warnings: dict[str, None] = attrs.field(init=False, factory=dict)
    _test_logits: list[Tensor] = attrs.field(init=False, factory=list)
    _done: float = attrs.field(init=False, default=0)

    def __call__(self, held_out: Tensor) -> OutOfFold:
        """`held_out` is a mask over the labelled samples."""
        facts, tensors = self._kept_or_trained(held_out)
        self._done += _share(held_out)
        self.warnings |= dict.fromkeys(facts["warnings"])
        self._test_logits += [tensors["test"]] if "test" in tensors else []
        logits, unlabelled = tensors["unseen"].tensor_split([int(held_out.sum()) or len(held_out)])
        transition = Transition(tensors["matrix"]) if "matrix" in tensors else None
        return OutOfFold(logits, transition, unlabelled=unlabelled if len(unlabelled) else None)

    @property
    def test_logits(self) -> Tensor | None:
        """The mean over the folds so far."""
        return torch.stack(self._test_logits).mean(0) if self._test_logits else None

    def _kept_or_trained(self, held_out: Tensor) -> Part:
        if not self._folder:
            return self._trained(held_out)
        key = f"{self._identity}-{checksum_of(None, held_out):08x}.safetensors"
        part = self._hardware.on_main(partial(self._folder.kept, key))
        if not part:
            part = self._trained(held_out)
            self._hardware.on_main(partial(self._folder.keep, key, part))
        return part

    def _trained(self, held_out: Tensor) -> Part:
        splits = self._whole.splits
        unseen = torch.cat([splits.train_rows[held_out], splits.unlabelled_rows])
        rest = attrs.evolve(splits, train_rows=splits.train_rows[~held_out], validation_rows=unseen[:0])
        job = Job(self._config, attrs.evolve(self._whole, splits=rest), self._hardware, Silent())
        step = _share(held_out) / sum(stage.epochs for stage in job.stages)
        job.observer, scorer = _FoldProgress(self._observer, self._done, step), Scorer(job)
        Loop(job, scorer, Recorder(job, None, 0, time.perf_counter())).run(None)
        logits = [*job.feed_of(unseen).logits(job.strategy.predictors())] if len(unseen) else []
        if not held_out.any():
            logits = [*training_logits(job, job.held_out_logits()), *logits]
        tensors = {"unseen": torch.cat(logits).cpu()}
        estimator = self._config.plugin("estimator")
        # Out-of-fold predictions show T better than training dynamics do.
        if estimator and not (estimator.uses_dynamics and held_out.any()) and (estimate := scorer.estimate()):
            tensors["matrix"] = estimate.matrix
        if (tested := scorer.test_logits()) is not None:
            tensors["test"] = tested
        return {"warnings": job.progress.warnings}, tensors

    @cached_property
    def _identity(self) -> str:
        """Of all that the folds rest on, so that another audit in the same folder takes none of them."""
        splits, tables = self._whole.splits, self._config.tables()
        del tables["data"]["workers"]
        test = splits.data.test
        data = splits.fingerprint(), checksum_of(None, some_inputs(test) if test else None)
        causes = (tables, self._config.code_checksums(), data, splits.reviews_checksum(), versions())
        return hashlib.sha256(repr(causes).encode()).hexdigest()[:24]


def _share(held_out: Tensor) -> float:
    """Of the audit's work. A run that holds nothing out is the only one."""
    return float(held_out.double().mean()) or 1
