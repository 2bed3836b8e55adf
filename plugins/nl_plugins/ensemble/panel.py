"""The ensemble's steps, in the order of docs/ensemble.md."""

from collections.abc import Mapping

import attrs
import torch
from attrs.validators import ge, le
from torch import Tensor
from torch.nn.functional import one_hot

from nl_plugins.ensemble.members.linear import Lda
from nl_plugins.ensemble.predicting import STREAMED, class_prior, predictions, recounted, streamed_predictions
from nl_plugins.ensemble.rounds import Fitted, fit_round, fits_worse, next_targets, with_other_members
from nl_plugins.ensemble.sampling import (
    MOST_SCORES,
    Subsample,
    subsample,
    subsample_pays,
    unlabelled_subsample,
)
from nl_plugins.ensemble.streaming import Streamed, fit_streamed, streaming_bytes
from nl_plugins.maths.columns import ClassColumns
from nl_plugins.maths.noise_rate import Identified, beats_class_prior, identify_noise
from nl_plugins.maths.scaling import fitted_scaling
from nl_plugins.maths.stacking import NoiseFit, fit_stacking, fit_stacking_to_targets
from nlcore import (
    FittedModel,
    Folds,
    Member,
    OutOfFold,
    Predictor,
    Task,
    Transition,
    option,
    parts,
    stratified_folds,
)

_FEWEST_GROUPS = 10  # two for each of five folds
_MOSTLY_ALONE = 0.95  # groups for each sample; with more, leaving out whole groups would only cost time
_MOST_FOR_SCALING = 2048


@attrs.define
class StackedEnsemble(Predictor):
    """A stacked ensemble under label noise: the default predictor.

    Its members are fitted in folds to the noisy labels, and then again to the ensemble's posterior, as in EM. The
    likelihood p @ T of the noisy labels sets their weights. p is then sharpened until its posterior finds the
    estimated noise rate, and T is counted from that. It is nl's own method; docs/ensemble.md has the equations.
    """

    reads_half = True

    members: Mapping[str, Member] = parts(
        Member,
        ("all",),
        "Its members. all stands for every installed one that needs no argument.",
        formerly=("kernel-ridge", "lda", "logistic", "neighbours", "self-training", "trees"),
    )
    rounds: int = option(
        3, "How often the members are fitted: first to the labels, then to the posterior.", ge(1)
    )
    stops_early: bool = option(True, "Drop a round that fits the noisy labels worse than the one before.")
    may_be_symmetric: bool = option(True, "Take T as symmetric, unless the labels show otherwise.")
    folds: int = option(5, "Of the cross-validation.", ge(2), le(20))
    most_samples: int = option(
        100_000, "That the members hold. `lda` also learns from all, a chunk at a time.", ge(100)
    )

    def bytes_needed(self, count: int, width: int, num_classes: int) -> int:
        held = min(count, self.most_samples, max(MOST_SCORES // num_classes, 10 * num_classes))
        held = 0 if self._only_streams(count, num_classes) else held
        # Each chain's scores and their temporaries, copies of the inputs, and the kernel's map.
        members = 4 * held * (12 * (self.folds + 1) * num_classes + 4 * width + 2 * 1024)
        return members + (streaming_bytes(count, width, num_classes) if held < count else 0)

    @torch.no_grad()
    def predict(self, task: Task) -> OutOfFold:
        present, distinct = task.labels.unique(), len(task.representatives.unique())
        if len(present) < 2 or len(task.groups.unique()) < _FEWEST_GROUPS:
            return class_prior(task)
        if self._only_streams(distinct, len(present)):
            return self._by_streaming_alone(task, present)
        sample = self._subsample(task)
        in_rounds, fit = self._fit_rounds(sample.folds)
        fitted, streamed = with_other_members(in_rounds, self.members, sample.folds), None
        if self._streams and len(sample.rows) < distinct:
            streamed = self._streamed(task, sample.scaling)
            fitted = fitted.with_member(
                STREAMED, streamed.scores[streamed.places[sample.rows]], streamed.model
            )
        if not fitted.models or _only_repeats_seem_predictable(fitted, sample.folds):
            return class_prior(task)
        if fit is None or fitted is not in_rounds:
            fit = fit_stacking(fitted.scores, _columns(sample.folds), self.may_be_symmetric)
        linear = [
            index for index, name in enumerate(fitted.models) if isinstance(self.members.get(name), Lda)
        ]
        noise = self.identified(fitted.scores, fit, fitted.scores[linear[0]] if linear else None)
        found = predictions(task, sample, fitted, noise.stacking, self.members, streamed)
        found = self._with_noise(task, found, noise, fit, sample.scaling)
        return found if found.posterior is None else self._refitted(task, sample, fitted, found)

    def scaling(self, inputs: Tensor, targets: Tensor) -> FittedModel:
        return fitted_scaling(inputs, targets)

    def round_evidence(self, fit: NoiseFit, scores: Tensor) -> Tensor:
        """(N, K): each label's column of the T that gives the next round's targets."""
        return fit.evidence

    def identified(self, scores: Tensor, fit: NoiseFit, linear_scores: Tensor | None) -> Identified:
        return identify_noise(scores, fit, linear_scores)

    @property
    def _streams(self) -> bool:
        return any(isinstance(member, Lda) for member in self.members.values())

    def _only_streams(self, count: int, num_classes: int) -> bool:
        return self._streams and not subsample_pays(count, num_classes)

    def _streamed(self, task: Task, scaling: FittedModel) -> Streamed:
        return fit_streamed(task, scaling, self.rounds, self.stops_early, self.may_be_symmetric)

    def _by_streaming_alone(self, task: Task, present: Tensor) -> OutOfFold:
        some = torch.randperm(len(task.labels))[:_MOST_FOR_SCALING]
        targets = one_hot(task.labels[some].unique(return_inverse=True)[1]).float()
        scaling = self.scaling(task.inputs[some].float(), targets)
        streamed = self._streamed(task, scaling)
        if not beats_class_prior(streamed.fit):
            return class_prior(task)
        noise = self.identified(streamed.stacked, streamed.fit, None)
        found = streamed_predictions(task, present, scaling, streamed, noise.stacking)
        return self._with_noise(task, found, noise, streamed.fit, scaling)

    def _with_noise(
        self, task: Task, found: OutOfFold, noise: Identified, fit: NoiseFit, scaling: FittedModel
    ) -> OutOfFold:
        """With T, and recalibrated on any reviews."""
        matrix, present = noise.matrix, task.labels.unique()
        if len(present) < task.num_classes:
            matrix = torch.eye(task.num_classes).index_put((present.unsqueeze(1), present), matrix)
        if noise.rate and not fit.symmetric and len(fit.columns.labels) < len(task.groups.unique()):
            matrix = recounted(found.logits, task.labels, matrix)
        found = attrs.evolve(found, transition=Transition(matrix), least_rate=noise.least_rate)
        if task.reviewed is None:
            return found
        return found.recalibrated(task.labels, task.reviewed, scaling(task.inputs.float()))

    def _subsample(self, task: Task) -> Subsample:
        rows = subsample(task, self.most_samples)
        fold_of = stratified_folds(task.labels[rows], self.folds, task.groups[rows])
        present, labels = task.labels[rows].unique(return_inverse=True)
        inputs, targets = task.inputs[rows].float(), one_hot(labels).float()
        unlabelled = unlabelled_subsample(task.unlabelled, len(rows))
        distinct, groups = task.groups[rows].unique(return_inverse=True)
        scaling = self.scaling(inputs, targets)
        folds = Folds(
            inputs=inputs,
            features=scaling(inputs),
            targets=targets,
            fold_of=fold_of,
            groups=groups if len(distinct) < _MOSTLY_ALONE * len(rows) else None,
            table_columns=task.table_columns,
            unlabelled=None if unlabelled is None else scaling(unlabelled),
        )
        return Subsample(rows, present, scaling, folds)

    def _fit_rounds(self, folds: Folds) -> tuple[Fitted, NoiseFit | None]:
        """The last round that is kept, and its stacking."""
        columns = _columns(folds)
        fitted, chains = fit_round(self.members, folds, folds.targets)
        if not chains:
            return fitted, None
        fit = fit_stacking(fitted.scores, columns, self.may_be_symmetric)
        for _ in range(self.rounds - 1):
            targets = next_targets(chains, fitted.scores, fit, self.round_evidence(fit, fitted.scores))
            chains.clear()  # they are the largest tensors here
            later, chains = fit_round(self.members, folds, targets)
            later_fit = fit_stacking(later.scores, columns, self.may_be_symmetric)
            if self.stops_early and fits_worse(later.scores, later_fit, fitted.scores, fit):
                break
            fitted, fit = later, later_fit
        return fitted, fit

    def _refitted(self, task: Task, sample: Subsample, first: Fitted, found: OutOfFold) -> OutOfFold:
        """Reviews have corrected the posterior, so the members are fitted to it once more."""
        assert found.posterior is not None
        targets = found.posterior[sample.rows][:, sample.present].softmax(1)
        members = {name: self.members[name] for name in first.models if name != STREAMED}
        folds = attrs.evolve(sample.folds, targets=targets)
        fitted = with_other_members(fit_round(members, folds, targets)[0], members, folds)
        if not fitted.models:
            return found
        again = predictions(task, sample, fitted, fit_stacking_to_targets(fitted.scores, targets), members)
        return attrs.evolve(
            found, logits=again.logits, model=again.model, unlabelled=again.unlabelled, shares=again.shares
        )


def _columns(folds: Folds) -> ClassColumns:
    return ClassColumns(folds.labels, folds.num_classes)


def _only_repeats_seem_predictable(fitted: Fitted, folds: Folds) -> bool:
    """A label that a group repeats makes chance look significant, so the test is made with each counted once."""
    if folds.groups is None:
        return False
    rows = folds.independent_rows
    columns = ClassColumns(folds.labels[rows], folds.num_classes)
    return not beats_class_prior(fit_stacking(fitted.scores[:, rows], columns))
