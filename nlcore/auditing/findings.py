"""What an audit finds, given held-out predictions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nlcore.api import Data, Transition, ids_of
from nlcore.auditing import unmixing
from nlcore.auditing.held_out import HeldOut
from nlcore.runs import chance_of, verdicts

FEWEST_TO_JUDGE = 5


@attrs.frozen(kw_only=True, eq=False)
class Audit:
    """The arrays have one entry for each sample, in the data's order."""

    ids: tuple[str, ...] = attrs.field(repr=False)
    labels: NDArray[Any] = attrs.field(repr=False)
    suggested_labels: NDArray[Any] = attrs.field(repr=False)
    """For a flagged sample, the likeliest class other than its label. For the rest, the label."""
    p_wrong: NDArray[np.float64] = attrs.field(repr=False)
    """The chance that the label is wrong, by a model that did not train on the sample."""
    flagged: NDArray[np.bool_] = attrs.field(repr=False)
    """Where `p_wrong` passes 0.5."""
    ranking: NDArray[np.int64] = attrs.field(repr=False)
    """The rows, most suspect first."""
    classes: tuple[Any, ...]
    transition: NDArray[np.float32] = attrs.field(repr=False)
    warnings: tuple[str, ...]
    out: Path | None
    record: Mapping[str, Any] = attrs.field(repr=False)
    """All of `result.json`."""


def judge(
    data: Data, held_out: HeldOut, sizes: Tensor, classes: Sequence[Any], record: Mapping[str, Any]
) -> tuple[Audit, Tensor]:
    """`sizes` counts each label's distinct samples, and `classes` are what the caller calls them.

    Beside the audit it gives every sample's likeliest other class, for the page.
    """
    labels, logits = data.train.labels, held_out.logits
    accuracy = float((logits.argmax(1) == labels).double().mean())
    if held_out.transition is None:
        logits = unmixing.unmixed(logits, labels) if held_out.noisy else logits
        posterior = unmixing.on_hard_samples(logits, labels).posterior_logits(logits, labels)
    else:
        posterior = Transition(held_out.transition).posterior_logits(logits, labels)
    unjudged = sizes[labels] < FEWEST_TO_JUDGE
    posterior[unjudged] = torch.full_like(posterior[unjudged], -100).scatter(1, labels[unjudged, None], 0)
    log_odds, replacements = verdicts(posterior, labels)
    p_wrong = chance_of(log_odds)
    flagged, transition = p_wrong > 0.5, held_out.transition
    if transition is None:
        transition = Transition.counted(posterior.softmax(1), labels, len(data.classes)).matrix
    small = [
        name for name, size in zip(data.classes, sizes.tolist(), strict=True) if 0 < size < FEWEST_TO_JUDGE
    ]
    trusted = _beats_chance(held_out.logits.argmax(1), labels, len(data.classes))
    swapped = _swapped(held_out.logits.argmax(1), labels, sizes, data.classes) if trusted else ()
    outside = record["probs"] is not None
    warnings = (*swapped, *held_out.warnings, *_warnings(accuracy, trusted, small, outside))
    names = np.array(classes, object if isinstance(classes[0], str) else None)
    return Audit(
        ids=tuple(ids_of(data.train)),
        labels=names[labels.numpy()],
        suggested_labels=names[torch.where(flagged, replacements, labels).numpy()],
        p_wrong=p_wrong.numpy(),
        flagged=flagged.numpy(),
        ranking=log_odds.argsort(descending=True, stable=True).numpy(),
        classes=tuple(classes),
        transition=transition.numpy(),
        warnings=warnings,
        out=None,
        record={
            **record,
            "samples": len(labels),
            "flagged": int(flagged.sum()),
            "estimated_noise_rate": float(p_wrong.mean()),
            "held_out_accuracy": accuracy,
            "trusted": trusted,
            "small_classes": small,
            "warnings": list(warnings),
        },
    ), replacements


def _beats_chance(guesses: Tensor, labels: Tensor, classes: int) -> bool:
    """Whether Cohen's kappa passes 0.1 by two standard errors. Always guessing the commonest label scores 0."""
    count = len(labels)
    pairs = guesses.bincount(minlength=classes).double() * labels.bincount(minlength=classes)
    chance = float(pairs.sum()) / count**2
    margin = 0.1 * (1 - chance) + 2 * math.sqrt(chance * (1 - chance) / count)
    return float((guesses == labels).double().mean()) > chance + margin


def _swapped(guesses: Tensor, labels: Tensor, sizes: Tensor, classes: Sequence[str]) -> Iterator[str]:
    """Columns in the wrong order show as labels that are nearly always taken for one other class."""
    shares, taken_for = Transition.counted(labels, guesses, len(classes)).matrix.fill_diagonal_(0).max(1)
    lost = ((shares > 2 / 3) & (sizes >= 4 * FEWEST_TO_JUDGE)).nonzero().squeeze(1).tolist()
    if lost:
        yield (
            f"{len(lost):,} label(s) are mostly taken for one other class, as '{classes[lost[0]]}' is for "
            f"'{classes[int(taken_for[lost[0]])]}'. Check whether such classes are one and, with --probs, the order of "
            "its columns."
        )


def _warnings(accuracy: float, trusted: bool, small: Sequence[str], outside: bool) -> Iterator[str]:
    if not trusted:
        remedy = "Check that the labels belong to these inputs, or try a better backbone or features."
        if outside:
            remedy = "Check that the probabilities' rows follow the samples, and the columns the classes."
        yield (
            f"This list cannot be trusted: the held-out predictions agree with {accuracy:.1%} of the labels, "
            f"which is near chance. {remedy}"
        )
    if small:
        named = ", ".join(f"'{name}'" for name in small[:20]) + (" and more" if len(small) > 20 else "")
        yield (
            f"{len(small):,} class(es) are too small to judge, with fewer than {FEWEST_TO_JUDGE} different "
            f"samples, so none of theirs is flagged: {named}."
        )
