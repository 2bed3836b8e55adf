"""The one training loop."""

import time
from collections.abc import Sequence
from typing import Any, Literal

import attrs
import torch
from torch import Tensor

from nlcore.api import Epoch, Stage, UsageError
from nlcore.engine.feed import shuffled_batches
from nlcore.engine.hardware import seed_of
from nlcore.engine.job import MAIN_STAGE, WARM_UP, Job
from nlcore.engine.optimisers import Optimisers
from nlcore.engine.recorder import Recorder
from nlcore.engine.scoring import Scorer
from nlcore.engine.selection import Selection
from nlcore.engine.views import Views
from nlcore.engine.warm_up import SharedWarmUp
from nlcore.engine.weighting import drawn_by_weight
from nlcore.store import Checkpoint, snapshot

_STEPS_BETWEEN_CHECKS = 100  # reading the loss makes a GPU wait, so it is done seldom


class Loop:
    def __init__(self, job: Job, scorer: Scorer, recorder: Recorder) -> None:
        self._job, self._scorer, self._recorder = job, scorer, recorder
        self._progress = job.progress
        self._names = [stage.name for stage in job.stages]

    def run(self, checkpoint: Checkpoint | None, warm_up: SharedWarmUp | None = None) -> None:
        first = self._names.index(self._progress.stage or self._names[0])
        for stage in self._job.stages[first:]:
            shared = warm_up if stage.name == WARM_UP else None
            if not (shared and checkpoint is None and shared.take(self._recorder)):
                self._run_stage(stage, checkpoint)
                if shared:
                    shared.leave()
            checkpoint = None

    def _run_stage(self, stage: Stage, checkpoint: Checkpoint | None) -> None:
        job, progress = self._job, self._progress
        optimisers = Optimisers(
            stage.trains, job.context.optimiser, job.hardware, snapshot.modules(job.owners)
        )
        selection = Selection.from_parts(checkpoint.parts if checkpoint else {})
        if checkpoint:
            snapshot.restore(job.owners, checkpoint.parts.pop("state"), job.hardware.device)
            if not optimisers.restore(checkpoint.parts.pop("optimisers")):
                job.context.warn(
                    "The checkpoint lists the optimiser's state in the order of another version of the backbone's "
                    "library. Training goes on from its weights, with the optimiser's averages started anew."
                )
        else:
            progress.stage, progress.epochs_done = stage.name, 0
            self._between_stages(stage, "start")
        job.observer.stage_started(stage.name, stage.epochs, progress.epochs_done)
        for index in range(progress.epochs_done, stage.epochs):
            started = time.perf_counter()
            metrics = self._run_epoch(stage, Epoch(index, stage.epochs), optimisers)
            progress.epochs_done = index + 1
            metrics |= {"validation_accuracy": self._validate(stage, selection), **self._curves(stage)}
            if selected := job.context.logbook.take_selection():
                metrics |= self._scorer.of_selection(*selected)
            metrics |= job.context.logbook.take_scalars()
            self._recorder.epoch_ended({**metrics, "seconds": round(time.perf_counter() - started, 4)})
            if self._recorder.checkpoint_is_due():
                state = snapshot.capture(job.owners)
                self._recorder.save({"state": state, "optimisers": optimisers.capture(), **selection.parts()})
        self._keep(stage, selection)
        self._between_stages(stage, "finish")

    def _between_stages(self, stage: Stage, hook: Literal["start", "finish"]) -> None:
        work = self._job.hardware.work
        self._job.call(getattr(stage, hook), stage.name, hook)
        self._progress.work_between_stages += self._job.hardware.work - work

    def _run_epoch(self, stage: Stage, epoch: Epoch, optimisers: Optimisers) -> dict[str, Any]:
        job, device = self._job, self._job.hardware.device
        key, work = (job.seed, stage.name, epoch.index), job.hardware.work
        job.hardware.seed(*key)
        generator = torch.Generator(device).manual_seed(seed_of(*key, "inputs"))
        batches = shuffled_batches(self._samples(stage, epoch), job.context.batch_size, generator)
        views = Views(job.train.kind, attrs.asdict(job.settings.data), generator, job.context.warn)
        total = torch.zeros((), device=device)

        def progress(step: int) -> float:
            return (epoch.index + (step + 0.5) / len(batches)) / epoch.count

        for trainable in stage.trains:
            trainable.module.train()
        for step, batch in enumerate(
            job.trainable.batches(batches, views.augmented, progress, views.perturbed), 1
        ):
            try:
                loss = stage.loss(batch)
            except (RuntimeError, ValueError):  # a draw or a solve fails on NaN before the loss shows it
                self._require_finite(stage, total, optimisers)
                raise
            optimisers.step(loss, batch.progress)
            with torch.no_grad():
                stage.after_step(batch)
            total += loss.detach()
            job.observer.advanced(epoch.index + step / len(batches))
            if step % _STEPS_BETWEEN_CHECKS == 0:
                self._require_finite(stage, total)
        self._require_finite(stage, total, optimisers)
        for trainable in stage.trains:
            trainable.module.eval()
        # Each process gathered its own BatchNorm statistics, and so did averages; from here they must agree.
        for module in snapshot.modules(job.owners):
            job.hardware.average(_statistics(module))
        samples, mean = sum(map(len, batches)), total.item() / step
        compute = round(job.plain_epochs(job.hardware.work - work), 3)
        return {
            "stage": stage.name,
            "epoch": epoch.index + 1,
            "samples": samples,
            "loss": mean,
            "compute": compute,
        }

    def _samples(self, stage: Stage, epoch: Epoch) -> Tensor:
        job = self._job
        ids = stage.samples(epoch)
        snapshot.move_tensors(job.owners, job.hardware.device)
        if (weights := job.splits.data.train.weights) is not None and (ids is None or len(ids)):
            ids = job.train.ids() if ids is None else ids.to(job.hardware.device)
            ids = drawn_by_weight(ids, weights[job.trainable.rows[ids.reshape(len(ids), -1)[:, 0]].cpu()])
        if ids is not None:  # GPUs' sums differ in their last digits, which can tip a choice
            ids = job.hardware.on_main(ids.cpu) if job.hardware.processes > 1 else ids
        if ids is not None and not len(ids):
            job.context.warn(f"No sample was chosen for an epoch of '{stage.name}', so it trained on all.")
        return ids.to(job.hardware.device) if ids is not None and len(ids) else job.train.ids()

    def _require_finite(self, stage: Stage, total: Tensor, optimisers: Optimisers | None = None) -> None:
        if not total.isfinite() or (optimisers and not optimisers.finite()):
            train = self._job.settings.train
            remedies = [f"Lower --lr (now {train.lr:g})"]
            if stage.name == WARM_UP and self._job.settings.warmup.lr != train.lr:
                remedies = ["Lower warmup.lr"]
            elif stage.name != WARM_UP and any(trainable.optimiser for trainable in stage.trains):
                remedies.append("the method's own lr option (see `nl list-plugins NAME`)")
            if train.precision == "fp16":
                remedies.append("use --precision fp32")
            raise UsageError(
                f"The loss is not finite in epoch {self._progress.epochs_done + 1} of the stage "
                f"'{stage.name}'. {' or '.join(remedies)}."
            )

    def _shapes_the_model(self, stage: Stage) -> bool:
        return self._names.index(stage.name) >= self._names.index(MAIN_STAGE)

    def _curves(self, stage: Stage) -> dict[str, float | None]:
        wanted = self._job.settings.validation
        if not self._shapes_the_model(stage):
            return {}
        if wanted.curves:
            return self._scorer.curves()
        return {"test_accuracy": self._scorer.test_accuracy()} if wanted.best_on_test else {}

    def _validate(self, stage: Stage, selection: Selection) -> float | None:
        if not (stage.scored and len(self._job.validation)):
            return None
        hits = self._job.context.validation_hits(stage.scored)
        last_wanted = self._shapes_the_model(stage) and self._job.settings.validation.keep == "last"
        if stage.keep == "best" and not last_wanted:
            selection.consider(self._progress.epochs_done, hits, self._job.owners)
        return int(hits.sum()) / len(hits)

    def _keep(self, stage: Stage, selection: Selection) -> None:
        progress = self._progress
        kept = selection.epoch or stage.epochs
        if self._shapes_the_model(stage):
            progress.chosen_epoch = kept
            progress.chosen_by = "noisy validation accuracy" if selection.epoch else "last epoch"
            progress.test_accuracy_last = self._scorer.test_accuracy() if kept < stage.epochs else None
        if selection.state and kept < stage.epochs:
            snapshot.restore(self._job.owners, selection.state, self._job.hardware.device)


def _statistics(module: torch.nn.Module) -> Sequence[Tensor]:
    buffers = module.named_buffers()
    return [buffer for name, buffer in buffers if name.endswith(("running_mean", "running_var"))]
