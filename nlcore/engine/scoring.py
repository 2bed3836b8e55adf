"""Scores a run by its clean and test labels. What it finds is reported, and decides nothing."""

from typing import NamedTuple

import attrs
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from nlcore.api import Calibration, Learner, Transition, collect_logits, rows_that_fit
from nlcore.engine.job import Job
from nlcore.engine.metrics import SELECTION, balanced_accuracy, calibration_error, memorised, selection_scores
from nlcore.engine.splits import spread
from nlcore.engine.stores import open_store

_CURVE_SAMPLES, _SCORED_SAMPLES = 2048, 5000


class Estimate(NamedTuple):
    """What a method found. Only a T(x) has the last three."""

    matrix: Tensor
    error: float | None
    variation: float | None = None
    class_variation: Tensor | None = None
    kept_range: Tensor | None = None
    """(K, 2): for each class, the 10th and 90th percentile of its samples' chance of a right label."""


class Scorer:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._test, splits = None, job.splits
        self._right = (
            (splits.truth.right_labels == splits.labels)[splits.train_rows] if splits.truth else None
        )
        if test := job.splits.data.test:
            device = job.hardware.device
            labels = test.labels if test.clean is None else test.clean
            store = open_store(test, job.hardware)
            rows = torch.arange(len(test), device=device)
            self._test = attrs.evolve(
                job.train, store=store, rows=rows, labels=labels.to(device), reviews=None
            )

    def test_accuracy(self) -> float | None:
        return self._test.accuracy(self._job.strategy.predictors()) if self._test else None

    def test_logits(self) -> Tensor | None:
        if not self._test:
            return None
        passes = self._test.logits(self._job.strategy.predictors())
        return collect_logits(passes, self._test.labels.cpu(), self._job.context.num_classes)

    def _tested(self, calibration: Calibration) -> tuple[dict[str, float | None], Tensor | None]:
        """The scores on the test set, and the guesses."""
        if not self._test:
            return dict.fromkeys(("test_accuracy", "balanced_accuracy", "calibration_error")), None
        passes = self._test.logits(self._job.strategy.predictors())
        parts = [calibration(logits).softmax(1).max(1) for logits in passes]
        confidence, guesses = (torch.cat(each).cpu() for each in zip(*parts, strict=True))
        labels = self._test.labels.cpu()
        return {
            "test_accuracy": int((guesses == labels).sum()) / len(labels),
            "balanced_accuracy": balanced_accuracy(guesses, labels),
            "calibration_error": calibration_error(confidence, guesses == labels),
        }, guesses

    def test_results(
        self, calibration: Calibration
    ) -> tuple[dict[str, float | None], dict[str, list[int]], Tensor | None]:
        """The scores; each class's training labels, test samples, predictions and hits; and the confusion matrix."""
        with self._job.hardware.full_precision():
            scores, guesses = self._tested(calibration)
        context, confusion = self._job.context, None
        counted = {"train": context.labels}
        if self._test and guesses is not None:
            labels = self._test.labels.cpu()
            counted |= {"test": labels, "predicted": guesses, "right": labels[guesses == labels]}
            tested = labels.bincount(minlength=context.num_classes).unsqueeze(1) > 0
            confusion = Transition.counted(labels, guesses, context.num_classes).matrix.mul_(tested)
        counts = {name: ids.bincount(minlength=context.num_classes).tolist() for name, ids in counted.items()}
        return scores, counts, confusion

    def of_selection(self, ids: Tensor, kept: Tensor, scores: Tensor) -> dict[str, float | None]:
        if self._right is None:
            return {}
        labelled = ids < len(self._right)
        return selection_scores(self._right[ids[labelled]], kept[labelled], scores[labelled])

    def of_training_labels(self) -> dict[str, float | None]:
        """As if the method selected the labels that its model agrees with."""
        if self._right is None:
            return dict.fromkeys(("memorised", *SELECTION))
        train = self._job.train
        ids = spread(len(train), _SCORED_SAMPLES)
        some = attrs.evolve(train, rows=train.rows[ids], labels=train.labels[ids])
        passes = zip(
            some.logits(self._job.strategy.predictors()), some.labels.split(some.pass_size), strict=True
        )
        parts = [(logits.argmax(1), -cross_entropy(logits, y, reduction="none")) for logits, y in passes]
        (guesses, scores), labels = (
            (torch.cat(each).cpu() for each in zip(*parts, strict=True)),
            some.labels.cpu(),
        )
        share = memorised(guesses, labels, self._right[ids])
        return {"memorised": share, **self.of_selection(ids, guesses == labels, scores)}

    def curves(self) -> dict[str, float | None]:
        estimate = self.estimate(_CURVE_SAMPLES)
        return (
            self._tested(Calibration())[0]
            | {"transition_error": estimate.error if estimate else None}
            | self.of_training_labels()
        )

    @torch.no_grad()
    def estimate(self, most_samples: int | None = None) -> Estimate | None:
        """The method's T, averaged over the networks."""
        count = len(self._job.context.labels)
        ids = spread(count, most_samples or count)
        ids = ids[rows_that_fit(len(ids), self._job.context.num_classes)]
        if self._job.stays_frozen:
            return self._constant(self._job.predictor.predictions().out_of_fold.matrix, ids)
        estimates = [self._estimate(learner, ids) for learner in self._job.learners if learner.estimator]
        if not estimates:
            own = self._job.strategy.transition()
            return self._constant(own.matrix.cpu(), ids) if own else None
        known = ([value for value in values if value is not None] for values in zip(*estimates, strict=True))
        return Estimate._make(sum(values) / len(values) if values else None for values in known)

    def true_transition(self) -> Tensor | None:
        """Of T(x), each class's mean row."""
        if (truth := self._job.splits.truth) is None or isinstance(truth.transition, Tensor):
            return truth and truth.transition  # type: ignore[return-value]
        rows = self._job.splits.train_rows
        rows = rows[rows_that_fit(len(rows), truth.num_classes)]
        sums = 1e-9 * torch.eye(truth.num_classes)
        for chunk in rows.split(8192):
            sums.index_add_(0, truth.clean[chunk], truth.clean_rows(chunk))
        return sums / sums.sum(1, keepdim=True)

    def _constant(self, matrix: Tensor, ids: Tensor) -> Estimate:
        truth, rows = self._job.splits.truth, self._job.splits.train_rows[ids]
        if truth is None:
            return Estimate(matrix, None)
        if isinstance(truth.transition, Tensor):
            return Estimate(matrix, float((matrix - truth.transition).abs().sum() / len(matrix)))
        gaps = (matrix[truth.clean[chunk]] - truth.clean_rows(chunk) for chunk in rows.split(8192))
        return Estimate(matrix, sum(float(gap.abs().sum()) for gap in gaps) / len(ids))

    def _estimate(self, learner: Learner, ids: Tensor) -> Estimate:
        assert learner.estimator
        context, truth, rows = self._job.context, self._job.splits.truth, self._job.splits.train_rows
        if not learner.estimator.per_sample:
            ((batch, output),) = context.outputs(learner.network, ids[:2])
            matrix = learner.estimator.transition(batch, output).matrix.cpu()
            return self._constant(matrix.mean(0) if matrix.ndim == 3 else matrix, ids)
        weighted, gap, parts = torch.zeros(context.num_classes, context.num_classes), 0.0, []
        held_out = learner.estimator.held_out_logits()
        for batch, output in context.outputs(learner.network, ids):
            transition = learner.estimator.transition(batch, output)
            # Row k of T(x) means something only where x may be of class k.
            p = (output.logits if held_out is None else held_out[batch.ids]).softmax(1).clamp_min(1e-12)
            weighted += transition.weighted_sum(p).cpu()
            parts.append((p.argmax(1), transition.row(p.argmax(1))))
            if truth:
                chunk = rows[batch.ids.cpu()]
                estimated = transition.row(truth.clean[chunk].to(batch.ids.device)).cpu()
                gap += float((estimated - truth.clean_rows(chunk)).abs().sum())
        classes, own_rows = (torch.cat(each).cpu() for each in zip(*parts, strict=True))
        mean, error = weighted / weighted.sum(1, keepdim=True), gap / len(ids) if truth else None
        return Estimate(mean, error, *_variation(own_rows, classes), _kept_range(own_rows, classes))


def _variation(rows: Tensor, classes: Tensor) -> tuple[float, Tensor]:
    """The mean L1 gap between a sample's row and its class's mean row: over all, and for each class."""
    sizes = classes.bincount(minlength=rows.shape[1]).clamp_min(1)
    means = rows.new_zeros(len(sizes), len(sizes)).index_add_(0, classes, rows) / sizes.unsqueeze(1)
    gaps = (rows - means[classes]).abs().sum(1)
    return float(gaps.mean()), classes.bincount(gaps, minlength=len(sizes)) / sizes


def _kept_range(rows: Tensor, classes: Tensor) -> Tensor:
    kept, sizes = rows.gather(1, classes.unsqueeze(1)).squeeze(1), classes.bincount(minlength=rows.shape[1])
    in_order = kept[(2 * classes + kept.double()).argsort()]
    places = (sizes.cumsum(0) - sizes).unsqueeze(1) + (sizes.unsqueeze(1) * torch.tensor([0.1, 0.9])).long()
    return in_order[places.clamp_max(len(kept) - 1)].where(sizes.unsqueeze(1) > 0, 1)
