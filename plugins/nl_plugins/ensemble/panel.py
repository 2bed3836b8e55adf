"""The ensemble's steps, in the order of docs/ensemble.md."""

from collections.abc import Mapping

import attrs
import torch
from attrs.validators import ge, le
from torch import Tensor
from torch.nn.functional import one_hot

from nl_plugins.ensemble.members.linear import Lda
from nl_plugins.ensemble.model import EnsembleModel
from nl_plugins.ensemble.rounds import Fitted, fit_round, fits_worse, next_targets, with_other_members
from nl_plugins.ensemble.sampling import MOST_SCORES, subsample, unlabelled_subsample
from nl_plugins.maths.noise_rate import Identified, beats_class_prior, identify_noise
from nl_plugins.maths.ranks import margins
from nl_plugins.maths.scaling import fitted_scaling
from nl_plugins.maths.stacking import NoiseFit, Stacking, fit_stacking, fit_stacking_to_targets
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
_ABSENT = -30.0  # the logit of a class that no sample is labelled with
_CHUNK = 2**14


@attrs.frozen(eq=False)
class Subsample:
    """What the members see of a task."""

    rows: Tensor
    present: Tensor
    """The classes that have a sample. `folds` numbers only these."""
    scaling: FittedModel
    folds: Folds


@attrs.define
class StackedEnsemble(Predictor):
    """A stacked ensemble under label noise: the default predictor, for up to 1,000 classes.

    Its members are fitted in folds to the noisy labels, and then again to the ensemble's posterior, as in EM. The
    likelihood p @ T of the noisy labels sets their weights. p is then sharpened until its posterior finds the
    estimated noise rate, and T is counted from that. It is nl's own method; docs/ensemble.md has the equations.
    """

    most_classes = 1000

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
        100_000, "That the members train on. Their model predicts the others.", ge(100)
    )

    def bytes_needed(self, count: int, width: int, num_classes: int) -> int:
        used = min(count, self.most_samples, MOST_SCORES // num_classes)
        # Each chain's scores and their temporaries, copies of the inputs, and the kernel's map.
        return 4 * used * (12 * (self.folds + 1) * num_classes + 4 * width + 2 * 1024)

    @torch.no_grad()
    def predict(self, task: Task) -> OutOfFold:
        if len(task.labels.unique()) < 2 or len(task.groups.unique()) < _FEWEST_GROUPS:
            return class_prior(task)
        sample = self._subsample(task)
        in_rounds, fit = self._fit_rounds(sample.folds)
        fitted = with_other_members(in_rounds, self.members, sample.folds)
        if not fitted.models or _only_repeats_seem_predictable(fitted, sample.folds):
            return class_prior(task)
        labels = sample.folds.labels
        if fit is None or fitted is not in_rounds:
            fit = fit_stacking(fitted.scores, labels, self.may_be_symmetric)
        noise = self.identified(fitted, labels, fit)
        present = sample.present
        matrix = torch.eye(task.num_classes).index_put((present.unsqueeze(1), present), noise.matrix)
        found = self._predictions(task, sample, fitted, noise.stacking)
        found = attrs.evolve(found, transition=Transition(matrix), least_rate=noise.least_rate)
        if task.reviewed is not None:
            found = found.recalibrated(task.labels, task.reviewed, sample.scaling(task.inputs))
        return found if found.posterior is None else self._refitted(task, sample, fitted, found)

    def scaling(self, inputs: Tensor, targets: Tensor) -> FittedModel:
        return fitted_scaling(inputs, targets)

    def round_evidence(self, fit: NoiseFit, scores: Tensor, labels: Tensor) -> Tensor:
        """(N, K): each label's column of the T that gives the next round's targets."""
        return fit.evidence

    def identified(self, fitted: Fitted, labels: Tensor, fit: NoiseFit) -> Identified:
        linear = [index for index, name in enumerate(fitted.models) if isinstance(self.members[name], Lda)]
        return identify_noise(fitted.scores, labels, fit, fitted.scores[linear[0]] if linear else None)

    def _subsample(self, task: Task) -> Subsample:
        rows = subsample(task, self.most_samples)
        fold_of = stratified_folds(task.labels[rows], self.folds, task.groups[rows])
        present, labels = task.labels[rows].unique(return_inverse=True)
        inputs, targets = task.inputs[rows], one_hot(labels).float()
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
        labels = folds.labels
        fitted, chains = fit_round(self.members, folds, folds.targets)
        if not chains:
            return fitted, None
        fit = fit_stacking(fitted.scores, labels, self.may_be_symmetric)
        for _ in range(self.rounds - 1):
            targets = next_targets(
                chains, fitted.scores, fit, self.round_evidence(fit, fitted.scores, labels)
            )
            chains.clear()  # they are the largest tensors here
            later, chains = fit_round(self.members, folds, targets)
            later_fit = fit_stacking(later.scores, labels, self.may_be_symmetric)
            if self.stops_early and fits_worse(later, later_fit, fitted, fit, labels):
                break
            fitted, fit = later, later_fit
        return fitted, fit

    def _refitted(self, task: Task, sample: Subsample, first: Fitted, found: OutOfFold) -> OutOfFold:
        """Reviews have corrected the posterior, so the members are fitted to it once more."""
        assert found.posterior is not None
        targets = found.posterior[sample.rows][:, sample.present].softmax(1)
        members = {name: self.members[name] for name in first.models}
        folds = attrs.evolve(sample.folds, targets=targets)
        fitted = with_other_members(fit_round(members, folds, targets)[0], members, folds)
        if not fitted.models:
            return found
        again = self._predictions(task, sample, fitted, fit_stacking_to_targets(fitted.scores, targets))
        return attrs.evolve(
            found, logits=again.logits, model=again.model, unlabelled=again.unlabelled, shares=again.shares
        )

    def _predictions(self, task: Task, sample: Subsample, fitted: Fitted, stacking: Stacking) -> OutOfFold:
        """For all of the task's samples and classes, and as yet without T."""
        kept = stacking.weights.nonzero().squeeze(1)
        names = [[*fitted.models][index] for index in kept.tolist()]
        absent = torch.full((task.num_classes,), _ABSENT + float(stacking.offsets.min()))
        model = EnsembleModel(
            scaling=sample.scaling,
            members=[fitted.models[name] for name in names],
            reads_raw=torch.tensor([self.members[name].reads_raw for name in names], dtype=torch.bool),
            weights=stacking.weights[kept],
            offsets=absent.index_put((sample.present,), stacking.offsets),
            present=sample.present,
        )
        logits = absent.repeat(len(task.labels), 1)
        logits[sample.rows.unsqueeze(1), sample.present] = stacking(fitted.scores)
        # Samples beyond the subsample trained no member, so the model's predictions of them are out of fold too.
        unseen = (task.representatives == torch.arange(len(task.labels))).index_fill_(0, sample.rows, False)
        for chunk in unseen.nonzero().squeeze(1).split(_CHUNK) if unseen.any() else ():
            logits[chunk] = model(task.inputs[chunk])
        influence = stacking.weights * margins(fitted.scores).mean(1)
        return OutOfFold(
            logits[task.representatives].log_softmax(1),
            model=model,
            unlabelled=None if task.unlabelled is None else model(task.unlabelled).log_softmax(1),
            shares=dict(
                zip(fitted.models, (influence / influence.sum().clamp_min(1e-12)).tolist(), strict=True)
            ),
        )


def _only_repeats_seem_predictable(fitted: Fitted, folds: Folds) -> bool:
    """A label that a group repeats makes chance look significant, so the test is made with each counted once."""
    if folds.groups is None:
        return False
    rows = folds.independent_rows
    return not beats_class_prior(fit_stacking(fitted.scores[:, rows], folds.labels[rows]), folds.labels[rows])


def class_prior(task: Task) -> OutOfFold:
    """With too little to learn from, p is the labels' distribution and T the identity."""
    log_prior = (task.class_sizes / task.class_sizes.sum()).log().clamp_min(_ABSENT)
    return OutOfFold(
        log_prior.repeat(len(task.labels), 1),
        Transition(torch.eye(task.num_classes)),
        unlabelled=None if task.unlabelled is None else log_prior.repeat(len(task.unlabelled), 1),
        least_rate=0,
    )
