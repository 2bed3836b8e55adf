"""The only code that reads clean and test labels. What it finds is reported, and decides nothing."""

import attrs
import torch
from torch import Tensor

from nlcore.api import Learner
from nlcore.engine.feed import open_store
from nlcore.engine.job import Job
from nlcore.engine.splits import spread


class Scorer:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._test = None
        if test := job.splits.data.test:
            device = job.hardware.device
            labels = test.labels if test.clean is None else test.clean
            store = open_store(test, job.hardware, job.settings.data.workers)
            rows = torch.arange(len(test), device=device)
            self._test = attrs.evolve(job.train, store=store, rows=rows, labels=labels.to(device))

    def test_accuracy(self) -> float | None:
        return self._test.accuracy(self._job.strategy.predictors()) if self._test else None

    def test_results(self) -> tuple[float | None, dict[str, list[int]]]:
        """The accuracy, and each class's counts: training labels, test samples, predictions and hits."""
        context, accuracy = self._job.context, None
        counted = {"train": context.labels}
        if self._test:
            guesses, labels = self._test.guesses(self._job.strategy.predictors()), self._test.labels.cpu()
            counted |= {"test": labels, "predicted": guesses, "right": labels[guesses == labels]}
            accuracy = len(counted["right"]) / len(labels)
        return accuracy, {
            name: ids.bincount(minlength=context.num_classes).tolist() for name, ids in counted.items()
        }

    @torch.no_grad()
    def transition(self, most_samples: int | None = None) -> tuple[Tensor | None, float | None]:
        """The mean T and the T error, each averaged over the networks."""
        count = len(self._job.context.labels)
        ids = spread(count, most_samples or count)
        scores = [self._score(learner, ids) for learner in self._job.learners if learner.estimator]
        if not scores and (own := self._job.strategy.transition()):
            return self._score_constant(own.matrix.cpu(), ids)
        errors = [error for _, error in scores if error is not None]
        mean = torch.stack([matrix for matrix, _ in scores]).mean(0) if scores else None
        return mean, sum(errors) / len(errors) if errors else None

    def _score_constant(self, matrix: Tensor, ids: Tensor) -> tuple[Tensor, float | None]:
        truth, rows = self._job.splits.truth, self._job.splits.train_rows[ids]
        if truth is None:
            return matrix, None
        if isinstance(truth.transition, Tensor):
            return matrix, float((matrix - truth.transition).abs().sum() / len(matrix))
        gaps = (matrix[truth.clean[chunk]] - truth.clean_rows(chunk) for chunk in rows.split(8192))
        return matrix, sum(float(gap.abs().sum()) for gap in gaps) / len(ids)

    def _score(self, learner: Learner, ids: Tensor) -> tuple[Tensor, float | None]:
        assert learner.estimator
        context, truth, rows = self._job.context, self._job.splits.truth, self._job.splits.train_rows
        if not learner.estimator.per_sample:
            ((batch, output),) = context.outputs(learner.network, ids[:2])
            return self._score_constant(learner.estimator.transition(batch, output).matrix.cpu(), ids)
        weighted, gap = torch.zeros(context.num_classes, context.num_classes), 0.0
        for batch, output in context.outputs(learner.network, ids):
            transition = learner.estimator.transition(batch, output)
            # Row k of T(x) means something only where x may be of class k.
            weights = output.logits.softmax(1).clamp_min(1e-12)
            weighted += (weights.unsqueeze(2) * transition.matrix).sum(0).cpu()
            if truth:
                chunk = rows[batch.ids.cpu()]
                estimated = transition.row(truth.clean[chunk].to(batch.ids.device)).cpu()
                gap += float((estimated - truth.clean_rows(chunk)).abs().sum())
        return weighted / weighted.sum(1, keepdim=True), gap / len(ids) if truth else None
