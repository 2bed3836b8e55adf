"""An audit's folder."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from nlcore.api import Data, DataSource, Finding, Inspection, Suspect, discover, ids_of_test, labelled_rows
from nlcore.apps.audit.findings import Audit
from nlcore.apps.audit.predicting import Predicted
from nlcore.engine import logits_of_all
from nlcore.io import checksums_of, id_column_of
from nlcore.runs import LabelReport
from nlcore.store import FINDINGS, RANDOM_CHECK, RunFolder, issues, shareable


def _held_out_logits(data: Data, predicted: Predicted, rows: Tensor) -> Tensor:
    """Of rows that count the test samples after the others."""
    count, logits = len(data.train), torch.zeros(len(rows), len(data.classes))
    trained = rows < count
    logits[trained] = logits_of_all(
        predicted.predictions.out_of_fold, data, labelled_rows(data), rows[trained]
    )
    if predicted.test_logits is not None:
        logits[~trained] = predicted.test_logits[rows[~trained] - count]
    return logits


def write_for_review(folder: RunFolder, source: DataSource, audit: Audit) -> None:
    assert audit.confidence is not None
    suspects = (
        Suspect(
            audit.ids[row],
            str(audit.labels[row]),
            str(audit.suggested_labels[row]),
            round(float(audit.p_wrong[row]), 4),
            float(audit.confidence[row]),
        )
        for row in audit.ranking[audit.flagged[audit.ranking]]
    )
    for name, text in source.files_for_review(suspects).items():
        folder.write_text(name, text)


def write_audit(
    folder: RunFolder,
    audit: Audit,
    reports: Sequence[LabelReport],
    predicted: Predicted,
    inspection: Inspection,
    findings: Sequence[Finding],
) -> None:
    """`reports` are of the training samples and, if they were audited, of the test samples."""
    data = reports[0].data
    for report in reports:
        report.write(folder)
    if audit.findings:
        issues.write_columns(audit.findings, folder, FINDINGS)
    if audit.random_check:
        issues.write_columns(audit.random_check, folder, RANDOM_CHECK)
    folder.write_transition(torch.from_numpy(audit.transition), data.classes)
    searched = inspection.features is not None and bool(inspection.features.any())
    files = discover().function("view of an audit")(
        record=shareable(audit.record),
        audit=audit,
        data=data,
        ids=[*audit.ids, *ids_of_test(data)],
        checksums=checksums_of(data),
        given=torch.cat([reports[0].labels, inspection.labels[len(data.train) :]]),
        suggested=torch.cat([each.error_scores.replacements for each in reports]),
        log_odds=torch.cat([each.error_scores.log_odds for each in reports]),
        logits_of=partial(_held_out_logits, data, predicted),
        neighbours=inspection.neighbours()[0] if searched else None,
        findings=findings,
        files=folder.tables(),
        id_column=id_column_of(data),
    )
    for name, content in files:
        folder.write(name, partial(Path.write_bytes, data=content))
    folder.finish(audit.record)
