"""What an audit finds, given held-out predictions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nlcore.api import NO_LABEL, Data, OutOfFold, Task, ids_of, labelled_rows
from nlcore.apps.audit import display
from nlcore.apps.audit.predicting import Predicted
from nlcore.engine import completed, consensus_of, logits_of_all
from nlcore.runs import FEWEST_TO_SCORE, ErrorScores, LabelReport, diagnostics


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Audit:
    """The arrays have one entry for each sample, in the data's order."""

    ids: tuple[str, ...]
    labels: NDArray[Any]
    """Of several annotators, their majority. A sample without one has -1, or "" among labels that are text."""
    suggested_labels: NDArray[Any]
    """For a flagged sample, the likeliest class other than its label. For the rest, the label.

    Of several annotators, their consensus; and for a sample without a label, its likeliest class."""
    p_wrong: NDArray[np.float64]
    """The chance that the label is wrong, by a model that did not train on the sample."""
    flagged: NDArray[np.bool_]
    """Where `p_wrong` passes 0.5."""
    ranking: NDArray[np.int64]
    """The rows, most suspect first."""
    confidence: NDArray[np.float64] | None = None
    """The chance that the suggested label is right. The lowest gain most from another answer."""
    annotators: Mapping[str, NDArray[Any]] | None = None
    """The columns of `annotators.csv`, if there are several."""
    findings: Mapping[str, NDArray[Any]] | None = None
    """The columns of `findings.csv`: copies, leaks, blanks and samples of no class."""
    test_issues: Mapping[str, NDArray[Any]] | None = None
    """The columns of `test_issues.csv`, if a test split was audited."""
    random_check: Mapping[str, NDArray[Any]] | None = None
    """The columns of `random_check.csv`: all samples, in the order for a random review."""
    classes: tuple[Any, ...]
    transition: NDArray[np.float32]
    warnings: tuple[str, ...]
    out: Path | None
    record: Mapping[str, Any]
    """All of `result.json`."""
    _index: Any = None

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each sample. If the data was one, it has that one's index.

        Its `id` holds integers if all ids are such, as row numbers are.

        Example:
            frame[nlcore.audit(frame).to_frame()["flagged"]]
        """
        return display.as_frame(self, self._index)

    def __repr__(self) -> str:
        return (
            f"Audit({display.headline(self)}; {len(self.classes):,} classes; {len(self.warnings)} warning(s))"
        )

    def _repr_html_(self) -> str:
        return display.as_html(self)


def score_test_labels(data: Data, logits: Tensor | None) -> LabelReport | None:
    """By models that saw no test label. The split has a T of its own, as it is often labelled with more care."""
    if not data.test or logits is None:
        return None
    labels, rows = data.test.labels, torch.arange(len(data.test))
    predictions = completed(
        OutOfFold(logits), Task(inputs=None, labels=labels, num_classes=len(data.classes))
    )
    reviewed = torch.tensor(data.test_reviews, dtype=torch.long)
    error_scores = ErrorScores.of_predictions(predictions, labels).without(reviewed)
    return LabelReport(data, rows, labels, error_scores, error_scores.suggestions(labels), tested=True)


def _diagnosed(
    data: Data, predicted: Predicted, error_scores: ErrorScores, outside: bool
) -> tuple[bool, tuple[str, ...]]:
    """Whether the result can be trusted, and the warnings."""
    if predicted.trusted is not None:
        return predicted.trusted, tuple(predicted.warnings)
    predictions, labels = predicted.predictions, predicted.labels
    own = diagnostics.about_labels(predictions, error_scores, labels, data.classes, outside)
    small = () if data.answers else diagnostics.about_small_classes(predictions, data.classes, outside)
    warnings = (*own, *small, *predicted.warnings, *diagnostics.about_reviews(data))
    if predicted.in_sample:
        return False, (diagnostics.IN_SAMPLE, *warnings)
    return diagnostics.beats_chance(predictions, labels), warnings


def score_labels(
    data: Data, predicted: Predicted, classes: Sequence[Any], record: Mapping[str, Any]
) -> tuple[Audit, LabelReport]:
    """`classes` are what the caller calls them."""
    predictions, labels, rows = predicted.predictions, predicted.labels, labelled_rows(data)
    out_of_fold, error_scores = predictions.out_of_fold, ErrorScores.of_predictions(predictions, labels)
    if data.answers:
        prior = logits_of_all(out_of_fold, data, rows) if predicted.has_model else None
        consensus = consensus_of(data, data.answers, prior)
        report, transition = LabelReport.of_consensus(data, consensus), consensus.matrix
    else:
        report = LabelReport.of(data, rows, labels, error_scores, out_of_fold.unlabelled).in_order()
        transition = out_of_fold.matrix
    sizes = dict(zip(data.classes, predictions.class_sizes.tolist(), strict=True))
    trusted, warnings = _diagnosed(data, predicted, error_scores, outside=record["probs"] is not None)
    agreement = float((out_of_fold.guesses == labels).double().mean())
    texts = isinstance(classes[0], str)
    none = [] if data.unlabelled_rows is None else ["" if texts else NO_LABEL]
    names = np.array([*classes, *none], object if texts else None)
    return Audit(
        ids=tuple(ids_of(data.train)),
        labels=names[report.labels.numpy()],
        suggested_labels=names[report.suggested.numpy()],
        p_wrong=report.error_scores.p_wrong.numpy(),
        flagged=report.error_scores.flagged.numpy(),
        ranking=report.error_scores.ranking.numpy(),
        confidence=report.confidence.numpy(),
        annotators=report.annotators(),
        classes=tuple(classes),
        transition=transition.numpy(),
        warnings=warnings,
        out=None,
        record={
            **record,
            "samples": len(labels),
            "unlabelled": len(data.train) - len(labels),
            "annotator_count": len(data.answers.names) if data.answers else None,
            "flagged": int(report.error_scores.flagged.sum()),
            **report.figures(trusted or bool(data.answers)),
            "held_out_accuracy": agreement if predicted.has_model else None,
            "panel_shares": dict(out_of_fold.shares) or None,
            "trusted": trusted,
            "small_classes": [name for name, size in sizes.items() if 0 < size < FEWEST_TO_SCORE],
            "warnings": list(warnings),
        },
    ), report
