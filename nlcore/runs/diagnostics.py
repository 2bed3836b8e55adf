"""The warnings about a result, for runs and audits alike. Each says what to do next."""

import math
from collections.abc import Iterator, Sequence

import attrs
from torch import Tensor

from nlcore.api import Data, Transition, before_review, independent_rows
from nlcore.engine import TRUE_T, WARM_UP, Estimate, Job, Predictions, spread
from nlcore.runs.error_scores import FEWEST_TO_SCORE, ErrorScores

_NEARLY_ALL, _CLEAN_AGREEMENT = 0.98, 0.9
_ALIKE_ROWS, _HARDLY_VARYING = 0.1, 0.01  # mean L1 gaps, of at most 2
_FEWEST_HELD_OUT, _MOST_PREDICTED = 50, 20_000
_FAR, _OVERLAPPING = 0.15, 0.1  # shares of the labels
_FEWEST_TO_SUSPECT, _HARDLY_ANY = 100, 0.005
IN_SAMPLE = (
    "These probabilities agree with nearly every label, so this result cannot be trusted. Either the labels are clean "
    "and easy, or the model trained on these samples and hides the wrong ones. Give out-of-fold probabilities, as "
    "from cross_val_predict with copies in one fold, or audit the inputs without --probs."
)


def kappa(guesses: Tensor, labels: Tensor, classes: int) -> tuple[float, float]:
    """Cohen's, and its standard error were the guesses blind (Fleiss, Cohen and Everitt, 1969)."""
    own, other = (each.bincount(minlength=classes).double() / len(labels) for each in (guesses, labels))
    chance = min(float(own @ other), 1 - 1e-12)
    variance = max(0, chance + chance**2 - float((own * other) @ (own + other))) / len(labels)
    return (float((guesses == labels).double().mean()) - chance) / (1 - chance), math.sqrt(variance) / (
        1 - chance
    )


def beats_chance(predictions: Predictions, labels: Tensor) -> bool:
    rows = independent_rows(labels, predictions.groups)
    value, error = kappa(predictions.out_of_fold.guesses[rows], labels[rows], len(predictions.class_sizes))
    # Folds that learn from each other vary more than blind guesses do.
    return value > min(0.02 + 3.5 * error, 0.1 + 2.5 * error)


def is_near_chance(job: Job, predictions: Predictions | None) -> bool:
    """By the out-of-fold predictions, or else by the model on the validation labels, if there are enough."""
    classes = job.context.num_classes
    if predictions:
        return not beats_chance(predictions, job.splits.labels[job.predictor.rows])
    if len(job.validation) < _FEWEST_HELD_OUT:
        return False
    guesses = job.context.guesses(job.validation, job.strategy.predictors())
    value, error = kappa(guesses, job.validation.labels.cpu(), classes)
    return value <= min(0.1, 2 * error)


def _named(classes: Sequence[str], chosen: Tensor) -> str:
    names = [f"'{classes[index]}'" for index in chosen.nonzero().squeeze(1).tolist()]
    return ", ".join(names[:20]) + (" and more" if len(names) > 20 else "")


def _near_chance(agreement: float, outside: bool = False) -> str:
    remedy = "Check that the labels belong to these inputs, or try a better backbone or features."
    if outside:
        remedy = "Check that the probabilities' rows follow the samples, and the columns the classes."
    return (
        f"This result cannot be trusted: held-out predictions agree with {agreement:.1%} of the labels, which is "
        f"near chance. {remedy}"
    )


def about_labels(
    predictions: Predictions,
    error_scores: ErrorScores,
    labels: Tensor,
    classes: Sequence[str],
    outside: bool = False,
) -> Iterator[str]:
    out_of_fold, sizes = predictions.out_of_fold, predictions.class_sizes
    guesses = out_of_fold.guesses
    agreement, rate = float((guesses == labels).double().mean()), float(error_scores.p_wrong.mean())
    flagged, given = (
        chosen.bincount(minlength=len(classes)) for chosen in (labels[error_scores.flagged], labels)
    )
    if not beats_chance(predictions, labels):
        yield _near_chance(agreement, outside)
    elif swapped := [*_swapped(guesses, labels, sizes, classes)]:
        yield from swapped
    elif (lost := 2 * flagged > given).any():
        yield (
            f"Most labels of {_named(classes, lost)} are flagged. Either they are mostly mistakes, or the inputs do "
            "not show such a class. Review them before you take the suggestions."
        )
    overlap = 1 - agreement - rate > _OVERLAPPING * (1 - rate)
    if overlap and out_of_fold.least_rate < 0.7 * rate and error_scores.flagged.float().mean() > 0.01:
        yield (
            "The classes overlap, or the outcomes are partly chance, and neither can be told from noise. Many flagged "
            "labels may be right, so review them before you change any."
        )


def about_small_classes(
    predictions: Predictions, classes: Sequence[str], outside: bool = False
) -> Iterator[str]:
    """For single labels. Several annotators' answers can flag a label of any class."""
    sizes = predictions.class_sizes
    if (small := (sizes > 0) & (sizes < FEWEST_TO_SCORE)).any():
        yield (
            f"{int(small.sum()):,} class(es) are too small to judge, with fewer than {FEWEST_TO_SCORE} different "
            f"samples, so none of theirs is flagged: {_named(classes, small)}. Check those by eye."
            + (
                " To check a few new rows against a run, give --model DIR in place of --probs."
                if outside
                else ""
            )
        )


def _swapped(guesses: Tensor, labels: Tensor, sizes: Tensor, classes: Sequence[str]) -> Iterator[str]:
    """Columns in the wrong order show as labels that are nearly always taken for one other class."""
    shares, taken_for = Transition.counted(labels, guesses, len(classes)).matrix.fill_diagonal_(0).max(1)
    lost = ((shares > 2 / 3) & (sizes >= 4 * FEWEST_TO_SCORE)).nonzero().squeeze(1).tolist()
    if lost:
        yield (
            f"{len(lost):,} label(s) are mostly taken for one other class, as '{classes[lost[0]]}' is for "
            f"'{classes[int(taken_for[lost[0]])]}'. Check whether such classes are one, whether such a "
            "label is mostly a mistake and, with --probs, the order of its columns."
        )


def seems_in_sample(q: Tensor, labels: Tensor) -> bool:
    """Whether given probabilities agree with nearly every label, as those of a model that trained on them do."""
    disagreements = int((q.argmax(1) != labels).sum())
    return len(labels) >= _FEWEST_TO_SUSPECT and disagreements <= _HARDLY_ANY * len(labels)


def about_reviews(data: Data) -> Iterator[str]:
    if data.reviews and not data.answers and before_review(data, data.train.labels)[1] is None:
        yield (
            "--labels confirms no label, so it teaches nothing. If it holds an audit's own suggestions, more wrong "
            "labels are left than now show. Review some labels, and keep the right ones in the file."
        )


def about_model(job: Job, predictions: Predictions | None) -> Iterator[str]:
    """With out-of-fold `predictions`, `about_labels` has already looked for labels near chance."""
    context, networks, ids = job.context, job.strategy.predictors(), spread(len(job.train), _MOST_PREDICTED)
    some = attrs.evolve(job.train, rows=job.train.rows[ids], labels=job.train.labels[ids])
    guesses, labels, classes = context.guesses(some, networks), some.labels.cpu(), context.num_classes
    unused = (guesses.bincount(minlength=classes) == 0) & (
        labels.bincount(minlength=classes) >= FEWEST_TO_SCORE
    )
    if unused.any():
        yield (
            f"The model never predicts {_named(context.classes, unused)}. Add samples or inputs that tell such a "
            "class from the others, or train for longer."
        )
    if len(job.validation) < _FEWEST_HELD_OUT:
        return
    unseen, given = context.guesses(job.validation, networks), job.validation.labels.cpu()
    seen, held_out = float((guesses == labels).double().mean()), float((unseen == given).double().mean())
    slack = 2 * math.sqrt(held_out * (1 - held_out) / len(given))
    if not predictions and is_near_chance(job, None):
        yield _near_chance(held_out)
    if seen - held_out > _FAR + slack:
        yield (
            f"The model is memorising: it repeats {seen:.1%} of the labels that it trained on, and {held_out:.1%} "
            "of those held out. Its list of wrong labels misses those that it repeats, so take that of `nl audit`."
        )
    if predictions and predictions.network:
        out_of_fold = job.predictor.logits_of(predictions, job.validation.rows).argmax(1).cpu()
        if (reached := float((out_of_fold == given).double().mean())) - held_out > _FAR + slack:
            yield (
                f"The model agrees with {held_out:.1%} of the held-out labels, where the run's predictor does with "
                f"{reached:.1%}. Name no method and no backbone to get that, or train for more --epochs."
            )
    plain = [line["validation_accuracy"] or 0 for line in job.progress.metrics if line["stage"] == WARM_UP]
    if plain and plain[-1] - held_out > slack:
        yield (
            f"The method trails plain training: it agrees with {held_out:.1%} of the held-out labels, and its own "
            f"warm-up did with {plain[-1]:.1%}. Try the default method, or more --epochs."
        )


def about_t(job: Job, estimate: Estimate, agreement: float | None) -> Iterator[str]:
    """A T that says nothing. `agreement` is the model's with the noisy validation labels."""
    matrix = estimate.matrix
    # A consensus may well be nearly clean.
    if (
        job.prepared.consensus
        or TRUE_T in job.progress.oracles
        or (job.takes_the_predictors_t and job.predictor.reads_inputs)
    ):
        return
    if matrix.diagonal().mean() > _NEARLY_ALL and (agreement is None or agreement < _CLEAN_AGREEMENT):
        yield (
            "T has collapsed to the identity, so it corrects nothing. That is right if the labels are clean. If "
            "they are not, the network memorised them before T was fitted: try another --estimator."
        )
    elif (matrix - matrix.mean(0)).abs().sum(1).mean() < _ALIKE_ROWS:
        yield (
            "T has collapsed to equal rows, as if the labels said nothing about the classes. Check that they "
            "belong to these inputs, or try another --estimator."
        )
    elif 2 * (matrix.diagonal() < matrix.amax(1)).sum() > len(matrix):
        yield (
            f"T says that only {matrix.diagonal().mean():.0%} of the labels are right, and that most classes get "
            "another label more often than their own. The estimate has most likely failed, and with it the list of "
            "wrong labels: try the estimator's defaults, or another --estimator."
        )
    elif estimate.variation is not None and estimate.variation < _HARDLY_VARYING:
        yield "T(x) is nearly the same for all samples of a class, so an estimator of one T would do as well."
