"""What an audit finds, given held-out predictions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from nlcore.api import Data, Transition, ids_of
from nlcore.panel.fitting import Verdict
from nlcore.runs import FEWEST_TO_JUDGE, Doubts, cautions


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


@attrs.frozen(eq=False)
class HeldOut:
    verdict: Verdict
    transition: Tensor | None
    """The T to show. Without one, it is counted from the posterior."""
    warnings: Sequence[str] = ()


def judge(
    data: Data, held_out: HeldOut, classes: Sequence[Any], record: Mapping[str, Any]
) -> tuple[Audit, Tensor]:
    """`classes` are what the caller calls them.

    Beside the audit it gives every sample's likeliest other class, for the page.
    """
    labels, verdict, transition = data.train.labels, held_out.verdict, held_out.transition
    doubts = Doubts.held_out(verdict, labels)
    if transition is None:
        posterior = Transition(verdict.matrix).posterior_logits(verdict.logits, labels).softmax(1)
        transition = Transition.counted(posterior, labels, len(classes)).matrix
    sizes = dict(zip(data.classes, verdict.sizes.tolist(), strict=True))
    own = cautions.about_labels(verdict, doubts, labels, data.classes, record["probs"] is not None)
    warnings, names = (
        (*own, *held_out.warnings),
        np.array(classes, object if isinstance(classes[0], str) else None),
    )
    return Audit(
        ids=tuple(ids_of(data.train)),
        labels=names[labels.numpy()],
        suggested_labels=names[doubts.suggestions(labels).numpy()],
        p_wrong=doubts.p_wrong.numpy(),
        flagged=doubts.flagged.numpy(),
        ranking=doubts.ranking.numpy(),
        classes=tuple(classes),
        transition=transition.numpy(),
        warnings=warnings,
        out=None,
        record={
            **record,
            "samples": len(labels),
            "flagged": int(doubts.flagged.sum()),
            "estimated_noise_rate": float(doubts.p_wrong.mean()),
            "held_out_accuracy": float((verdict.guesses == labels).double().mean()),
            "panel_shares": verdict.shares or None,
            "trusted": cautions.beats_chance(verdict.guesses, labels, len(classes)),
            "small_classes": [name for name, size in sizes.items() if 0 < size < FEWEST_TO_JUDGE],
            "warnings": list(warnings),
        },
    ), doubts.replacements
