"""What a run or an audit says of each label, and the tables that hold it."""

from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from nlcore.api import NO_LABEL, Consensus, Data, ids_of, ids_of_test
from nlcore.engine import f1_of
from nlcore.io import CHECKSUM, ID_COLUMN, id_column_of
from nlcore.runs.error_scores import ErrorScores
from nlcore.store import ANNOTATORS, CONSENSUS, TEST_ISSUES, RunFolder, issues
from nlcore.store.issues import Columns


@attrs.frozen(eq=False)
class LabelReport:
    """The tensors have one entry for each of `rows`."""

    data: Data
    rows: Tensor
    labels: Tensor
    """-1 for none. Of several annotators, their majority."""
    error_scores: ErrorScores
    suggested: Tensor
    pooled: Consensus | None = None
    """Several annotators' answers."""
    tested: bool = False
    """Whether the rows are those of the test split."""

    @classmethod
    def of(
        cls, data: Data, rows: Tensor, labels: Tensor, error_scores: ErrorScores, unlabelled: Tensor | None
    ) -> "LabelReport":
        """From the error scores of these rows' labels, and the logits of the data's unlabelled samples."""
        if unlabelled is not None and len(unlabelled) and data.unlabelled_rows is not None:
            rows, labels = (
                torch.cat([rows, data.unlabelled_rows]),
                pad(labels, (0, len(unlabelled)), value=NO_LABEL),
            )
            error_scores = ErrorScores.joined([error_scores, ErrorScores.of_unlabelled(unlabelled)])
        reviewed = torch.isin(rows, torch.tensor([*data.reviews], dtype=torch.long))
        error_scores = error_scores.without(reviewed)
        return cls(data, rows, labels, error_scores, error_scores.suggestions(labels))

    @classmethod
    def of_consensus(cls, data: Data, pooled: Consensus) -> "LabelReport":
        reviewed = torch.tensor([*data.reviews], dtype=torch.long)
        labels = pooled.majority.index_put((reviewed,), data.train.labels[reviewed])
        return cls(
            data,
            torch.arange(len(labels)),
            labels,
            ErrorScores.of(pooled.logits, labels),
            pooled.labels,
            pooled,
        )

    def in_order(self) -> "LabelReport":
        order = self.rows.argsort()
        rows, labels, suggested = (each[order] for each in (self.rows, self.labels, self.suggested))
        return LabelReport(self.data, rows, labels, self.error_scores.of_rows(order), suggested, self.pooled)

    @property
    def confidence(self) -> Tensor:
        """The chance that the suggested label is right."""
        return torch.where(
            self.suggested == self.labels, 1 - self.error_scores.p_wrong, self.error_scores.chances
        )

    @property
    def _least_sure_first(self) -> Tensor:
        return self.confidence.argsort(stable=True)

    @property
    def noise_rate(self) -> float:
        return float(self.error_scores.p_wrong[self.labels != NO_LABEL].mean())

    def figures(self, trusted: bool = True) -> dict[str, Any]:
        """For `result.json`. Predictions near chance say nothing of how many labels are wrong."""
        return {
            "estimated_noise_rate": self.noise_rate if trusted else None,
            "wrong_left": round(float(self.error_scores.p_wrong.sum())) if trusted else None,
            "reviewed": len(self.data.reviews),
        }

    def scores(self, clean: Tensor | None) -> dict[str, float | None]:
        """Against the data's clean labels, if it has them. They decide nothing."""
        if clean is None:
            return {}
        given, right = self.labels != NO_LABEL, clean[self.rows]
        scores = {"flag_f1": f1_of(self.error_scores.flagged, given & (right != self.labels))}
        return scores | (
            {"consensus_accuracy": float((self.suggested == right)[given].double().mean())}
            if self.pooled
            else {}
        )

    def _named(self, order: Tensor) -> list[np.ndarray]:
        ids, names = (
            np.array(ids_of_test(self.data) if self.tested else ids_of(self.data.train), object),
            np.array([*self.data.classes, ""], object),
        )
        return [
            ids[self.rows[order].numpy()],
            *(names[each[order].numpy()] for each in (self.labels, self.suggested)),
        ]

    def issues(self) -> Columns:
        order = self.error_scores.ranking
        ids, given, suggested = self._named(order)
        return issues.listed(ids, given, suggested, self.error_scores.p_wrong[order].numpy())

    def consensus(self) -> Columns | None:
        """Least sure first, as those gain most from another answer."""
        if not self.pooled and self.data.unlabelled_rows is None:
            return None
        order, counts = self._least_sure_first, (self.labels != NO_LABEL).long()
        if self.pooled:
            counts = self.pooled.answers.rows.bincount(minlength=len(self.data.train))[self.rows]
        ids, _, suggested = self._named(order)
        confidence = self.confidence[order].round(decimals=6).numpy()
        return {"id": ids, "label": suggested, "confidence": confidence, "answers": counts[order].numpy()}

    def annotators(self) -> Columns | None:
        if not self.pooled:
            return None
        names, accuracy = self.pooled.answers.names, self.pooled.accuracy.double().round(decimals=4).numpy()
        counts = self.pooled.answers.annotators.bincount(minlength=len(names)).numpy()
        order = [
            index
            for index in sorted(range(len(names)), key=lambda i: (len(names[i]), names[i]))
            if counts[index]
        ]
        return {
            "annotator": np.array(names, object)[order],
            "labels": counts[order],
            "accuracy": accuracy[order],
        }

    def _proof(self, order: Tensor) -> Columns:
        """The columns that tie decisions to their samples."""
        samples = self.data.test if self.tested else self.data.train
        proof = {}
        if id_column := id_column_of(self.data):
            proof[ID_COLUMN] = np.full(len(order), id_column, object)
        if samples and samples.checksums:
            proof[CHECKSUM] = np.array(samples.checksums, object)[self.rows[order].numpy()]
        return proof

    def write(self, folder: RunFolder) -> None:
        proof = self._proof(self.error_scores.ranking)
        if self.tested:
            issues.write_columns({**self.issues(), **proof}, folder, TEST_ISSUES)
            return
        issues.write(self.issues(), folder, proof)
        if consensus := self.consensus():
            issues.write_columns({**consensus, **self._proof(self._least_sure_first)}, folder, CONSENSUS)
        if annotators := self.annotators():
            issues.write_columns(annotators, folder, ANNOTATORS)
