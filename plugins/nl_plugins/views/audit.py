"""An audit's report: the suspects as a gallery, in which a reviewer decides on each."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import torch
from torch import Tensor

from nl_plugins.views.page import as_json, heat_map, interval, known, page, percent, settings
from nl_plugins.views.samples import samples_for_page
from nlcore import Audit, Data, Finding, row_chunks

MOST_LISTED = 50_000
_PAGE_BYTES = 18_000_000
_DOUBTFUL, _MOST_OF_A_GROUP, _FEWEST_LISTED = 0.1, 2000, 300
_MOST_ANSWERS, _CLASSES_SHOWN = 30, 3
_NEIGHBOURS_SHOWN, _MOST_WITH_NEIGHBOURS = 4, 2000


@attrs.frozen(kw_only=True, eq=False)
class _Findings:
    """Rows are the training samples' and then the test samples', which the three judgements may lack."""

    record: Mapping[str, Any]
    audit: Audit
    data: Data
    ids: Sequence[str]
    checksums: Sequence[str] | None
    given: Tensor
    suggested: Tensor
    log_odds: Tensor
    logits_of: Callable[[Tensor], Tensor]
    neighbours: Tensor | None
    findings: Sequence[Finding]
    files: Sequence[str]
    id_column: str | None

    def queues(self) -> dict[str, list[int]]:
        """Each in the order in which a review gains most."""
        count, p_wrong = len(self.data.train), self.log_odds.double().sigmoid().round(decimals=10)
        order = self.log_odds.argsort(descending=True, stable=True)
        trained, tested = order[(order < count) & (self.log_odds[order] > -torch.inf)], order[order >= count]
        flagged = int(self.audit.flagged.sum())
        doubtful = max(
            _FEWEST_LISTED, min(int((p_wrong[:count] > _DOUBTFUL).sum()), flagged + _MOST_OF_A_GROUP)
        )
        unsure = torch.as_tensor(self.audit.confidence).argsort(stable=True)
        queues = {
            "flagged": trained[: min(flagged, MOST_LISTED)].tolist(),
            "doubtful": trained[flagged : min(doubtful, MOST_LISTED)].tolist(),
            "test": tested[p_wrong[tested] > 0.5][:_MOST_OF_A_GROUP].tolist(),
            "unlabelled": unsure[self.given[unsure] < 0][:_MOST_OF_A_GROUP].tolist(),
        }
        for each in self.findings:
            if len(queue := queues.setdefault(f"found: {each.kind}", [])) < _MOST_OF_A_GROUP:
                queue.append(each.row)
        return queues

    def judgements(self, rows: list[int]) -> dict[str, Any]:
        judged = torch.tensor(rows, dtype=torch.long).clamp_max(len(self.log_odds) - 1)
        known, classes, chances = (
            [row < len(self.log_odds) for row in rows],
            len(self.data.classes),
            list[Any](),
        )
        for chunk in row_chunks(len(rows), classes):
            p, likeliest = self.logits_of(judged[chunk]).softmax(1).topk(min(_CLASSES_SHOWN, classes))
            chances += zip(likeliest.tolist(), p.double().round(decimals=3).tolist(), strict=True)
        columns = {
            "suggested": self.suggested[judged].tolist(),
            "wrong": self.log_odds[judged].double().sigmoid().round(decimals=3).tolist(),
            "chances": [[pair for pair in zip(*each, strict=True) if pair[1]] for each in chances],
        }
        return {
            name: [cell if ok else None for cell, ok in zip(cells, known, strict=True)]
            for name, cells in columns.items()
        }

    def answers(self, rows: list[int]) -> dict[str, Any]:
        """The annotators, and each listed sample's answers as pairs of an annotator and a class."""
        if not ((answers := self.data.answers) and (annotators := self.audit.annotators)):
            return {"annotators": [], "answers": []}
        places = {name: place for place, name in enumerate(annotators["annotator"])}
        found: dict[int, list[tuple[int, int]]] = {row: [] for row in rows}
        shown = torch.isin(answers.rows, torch.tensor(rows, dtype=torch.long))
        columns = (each[shown].tolist() for each in (answers.rows, answers.annotators, answers.labels))
        for row, annotator, label in zip(*columns, strict=True):
            found[row].append((places[answers.names[annotator]], label))
        table = zip(*(column.tolist() for column in annotators.values()), strict=True)
        return {"annotators": [*table], "answers": [sorted(each)[:_MOST_ANSWERS] for each in found.values()]}


def audit_page(**facts: Any) -> str:
    found = _Findings(**facts)
    record, queues = found.record, found.queues()
    listed = [*dict.fromkeys(row for queue in queues.values() for row in queue)]
    near = (
        []
        if found.neighbours is None
        else found.neighbours[listed[:_MOST_WITH_NEIGHBOURS], :_NEIGHBOURS_SHOWN].tolist()
    )
    in_queues = set(listed)
    findings = [each for each in found.findings if each.row in in_queues]
    related = (each.related for each in findings if each.related is not None)
    rows = [*dict.fromkeys([*listed, *related, *(row for some in near for row in some)])]
    places, ids = {row: place for place, row in enumerate(rows)}, [found.ids[row] for row in rows]
    checksums = found.checksums and [found.checksums[row] for row in rows]
    figures = {
        "Flagged as likely wrong": f"{record['flagged']:,}",
        "Samples": f"{record['samples']:,}",
        "Wrong labels, by the random check": interval(record["noise_rate_interval"]),
        "Reviewed already": f"{record['reviewed']:,}" if record["reviewed"] else None,
        "Held-out predictions that agree with the labels": percent(record["held_out_accuracy"]),
    }
    parts = ("data", "probs", "predictor", "backbone", "estimator", "utilizer", "strategy", "seed")
    given, judged = found.given[rows].tolist(), found.judgements(listed)
    data = {
        "classes": found.data.classes,
        "figures": known(figures),
        "settings": known(settings(record, *parts)),
        **{name: record[name] for name in ("warnings", "notes", "flagged", "reviewed")},
        "files": found.files,
        "idColumn": found.id_column,
        "transition": heat_map(torch.from_numpy(found.audit.transition)),
        "queues": {name: [places[row] for row in queue] for name, queue in queues.items()},
        "ids": ids,
        "checksums": checksums,
        "given": given,
        **judged,
        **found.answers(listed),
        "neighbours": [[places[row] for row in some] for some in near],
        "findings": [
            (places[each.row], each.kind, None if each.related is None else places[each.related])
            for each in findings
        ],
        # The browser files decisions by it.
        "key": hashlib.sha256(
            as_json([found.audit.record["data"], ids, checksums, given, judged["suggested"]]).encode()
        ).hexdigest(),
    }
    return page(
        "audit",
        data | samples_for_page(found.data, rows, _PAGE_BYTES - len(as_json(data))),
        "decisions",
        "cards",
    )
