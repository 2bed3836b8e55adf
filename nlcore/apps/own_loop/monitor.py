"""`LabelMonitor`: a list of wrong labels from the logits that any training loop computes anyway."""

from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from nlcore.api import Data, OutOfFold, Samples, Task, UsageError, state
from nlcore.apps.audit.findings import Audit, score_labels
from nlcore.apps.audit.predicting import Predicted
from nlcore.apps.own_loop.stateful import Stateful
from nlcore.apps.own_loop.steps import as_classes, require_below, require_logits, whole_batch
from nlcore.engine import Dynamics, Observer, completed

_USUAL_GAP, _LEAST_GAP = 0.1, 0.01  # which keep the weights within float32's range
_WINDOW = 4000  # samples, or all if they are fewer
_NEAR_CHANCE = (
    "This result cannot be trusted: the logits agree with the labels hardly more than by chance. Either the network "
    "has not learned, or the ids are not the samples' positions in the monitor's labels, as after a random_split."
)


@attrs.define(eq=False)
class _Disagreement:
    """The gap between the likeliest class's p and the label's, as a moving average."""

    mean: Tensor | float = state(0.0)
    seen: int = state(0)
    num_classes: int | None = state()


class LabelMonitor(Stateful):
    """Keeps a weighted mean of each training sample's predictions, and finds the wrong labels from that.

    A step counts by a high power of how much the network then contradicts the labels. That is little while it is
    unsure, and little again once it has memorised them, so a loop may train for as long as it likes. Beyond 64
    classes, it keeps 110 bytes a sample. Under DDP, every process sees all samples.

    Args:
        labels: Those of all training samples, as integers from 0. A sample's id is its position here.
        classes: Their names, for the audit.

    Example:
        monitor = nlcore.LabelMonitor(labels)
        monitor.update(ids, logits)  # at every training step
        suspects = monitor.audit().to_frame().query("flagged")
    """

    def __init__(self, labels: Any, classes: Any = None) -> None:
        labels, disagreement = as_classes(labels, "labels").cpu(), _Disagreement()
        require_below(labels, len(classes) if classes is not None else int(labels.max()) + 1, "labels")
        dynamics = Dynamics(labels, keeps_sparse=True)
        super().__init__({"training_dynamics": dynamics, "disagreement": disagreement})
        self._dynamics, self._disagreement = dynamics, disagreement
        self._classes = None if classes is None else [*classes]

    def _move_to(self, device: torch.device) -> None:
        super()._move_to(device)
        self._dynamics.labels = self._dynamics.labels.to(device)

    @torch.no_grad()
    def update(self, ids: Any, logits: Tensor) -> None:
        """Takes the (B, K) logits of a training step, with the samples' ids."""
        ids, gap = as_classes(ids, "ids"), self._disagreement
        require_logits(logits, gap.num_classes or (len(self._classes) if self._classes else None), ids=ids)
        require_below(ids, len(self._dynamics.labels), "ids")
        if gap.num_classes is None:
            require_below(self._dynamics.labels.cpu(), logits.shape[1], "labels")
            gap.num_classes = logits.shape[1]
        if logits.device != self._device:
            self._move_to(logits.device)
        ids, logits = whole_batch(ids.to(logits.device), logits.detach().float())
        # fp16 overflows at times, and its scaler skips the step.
        logits = logits.nan_to_num(0).clamp(-1e4, 1e4)
        p, labels = logits.softmax(1), self._dynamics.labels
        gaps = p.amax(1) - p.gather(1, labels[ids].unsqueeze(1)).squeeze(1)
        gap.seen += len(ids)
        window = min(len(labels), _WINDOW)
        gap.mean = mean = gap.mean + (gaps - gap.mean).sum() / max(len(ids), min(gap.seen, window))
        power = window**0.5 / 2  # so that the mean's own error moves a weight alike, whatever the window
        self._dynamics.add(ids, logits, (mean.clamp_min(_LEAST_GAP) / _USUAL_GAP) ** power)

    def audit(self) -> Audit:
        """What it has found so far. A sample that no update has had is not flagged, and its `p_wrong` is NaN."""
        if (count := self._disagreement.num_classes) is None:
            raise UsageError(
                "The monitor has seen no logits. Call update(ids, logits) at every training step."
            )
        rows, classes = self._dynamics.predicted_ids(), self._classes or [*range(count)]
        labels, logits = self._dynamics.labels[rows].cpu(), self._dynamics.mean_of(rows).cpu()
        predictions = completed(OutOfFold(logits), Task(inputs=None, labels=labels, num_classes=count))
        data = Data(Samples(torch.zeros(len(rows), 1), labels), classes)
        found, _ = score_labels(data, Predicted(predictions, labels), classes, {"probs": None})
        if not found.record["trusted"]:
            found = attrs.evolve(found, warnings=(_NEAR_CHANCE,))
        if len(rows) < len(self._dynamics.labels):
            found = _among_all(
                found, rows.cpu().numpy(), np.array(classes)[self._dynamics.labels.cpu().numpy()]
            )
        for warning in found.warnings:
            Observer().warned(warning)
        return found


def _among_all(found: Audit, rows: Any, labels: Any) -> Audit:
    """From an audit of these rows, one with an entry for every label."""

    def spread(values: Any, otherwise: Any) -> Any:
        whole = np.array(np.broadcast_to(otherwise, len(labels)), values.dtype)
        whole[rows] = values
        return whole

    unseen = np.setdiff1d(np.arange(len(labels)), rows)
    return attrs.evolve(
        found,
        ids=tuple(map(str, range(len(labels)))),
        labels=spread(found.labels, labels),
        suggested_labels=spread(found.suggested_labels, labels),
        p_wrong=spread(found.p_wrong, np.nan),
        flagged=spread(found.flagged, False),
        confidence=spread(found.confidence, np.nan),
        ranking=np.concatenate([rows[found.ranking], unseen]),
        warnings=(*found.warnings, f"{len(unseen):,} samples were in no update, and are not judged."),
    )
