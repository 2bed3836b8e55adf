"""What an audit hands to its page, and the lists and columns that follow from it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import attrs
import torch
from torch import Tensor

from nlcore import Audit, Data, Finding, row_chunks

MOST_SUSPECTS, MOST_OF_A_LIST, RANDOM_ON_PAGE = 50_000, 2000, 300
_DOUBTFUL = 0.1
_MOST_ANSWERS, _CLASSES_SHOWN = 30, 3

Columns = dict[str, list[Any]]


@attrs.frozen(kw_only=True, eq=False, slots=False)
class Review:
    """Rows are the training samples' and then the test samples', which `suggested` and `log_odds` may lack."""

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

    @cached_property
    def p_wrong(self) -> Tensor:
        return self.log_odds.double().sigmoid().round(decimals=10)

    @cached_property
    def before_review(self) -> dict[int, int]:
        """By row: the label that an earlier review confirmed or changed."""
        tested = {len(self.data.train) + row: label for row, label in self.data.former_test_labels.items()}
        return {**self.data.reviews, **tested}

    def lists(self) -> dict[str, list[int]]:
        """Each in the order in which a review gains most."""
        order = self.log_odds.argsort(descending=True, stable=True)
        p_wrong, tested = self.p_wrong[order], order >= len(self.data.train)
        unsure = torch.as_tensor(self.audit.confidence).argsort(stable=True)
        lists = {
            "flagged": order[~tested & (p_wrong > 0.5)][:MOST_SUSPECTS].tolist(),
            "doubtful": order[~tested & (p_wrong > _DOUBTFUL) & (p_wrong <= 0.5)][:MOST_OF_A_LIST].tolist(),
            "test": order[tested & (p_wrong > 0.5)][:MOST_OF_A_LIST].tolist(),
            "unlabelled": unsure[self.given[unsure] < 0][:MOST_OF_A_LIST].tolist(),
        }
        for each in self.findings:
            if len(rows := lists.setdefault(f"found: {each.kind}", [])) < MOST_OF_A_LIST:
                rows.append(each.row)
        return lists

    def random_checks(self, most: int | None) -> dict[str, list[int]]:
        """For each split, the samples that came with a label, in the order of `random_check.csv`."""
        assert self.audit.random_check
        row_of, given = {name: row for row, name in enumerate(self.ids)}, self.given.tolist()
        checks = {}
        for name, split in (("random", "train"), ("random test", "test")):
            rows = map(
                row_of.__getitem__, self.audit.random_check["id"][self.audit.random_check["split"] == split]
            )
            checks[name] = [
                *islice((row for row in rows if self.before_review.get(row, given[row]) >= 0), most)
            ]
        return checks

    def populations(self) -> dict[str, int]:
        """How many samples each random check draws from."""
        had_none = sum(label < 0 for label in self.data.reviews.values())
        return {
            "random": self.record["samples"] - had_none,
            "random test": len(self.ids) - len(self.data.train),
        }

    def identities(self, rows: Sequence[int]) -> Columns:
        """All that it takes to find, sort and decide on these samples."""
        judged = torch.tensor([row for row in rows if row < len(self.log_odds)], dtype=torch.long)
        judgements = {
            "suggested": self.suggested[judged].tolist(),
            "wrong": self.p_wrong[judged].round(decimals=3).tolist(),
            "flagged": (self.p_wrong[judged] > 0.5).int().tolist(),
        }
        return {
            "row": [*rows],
            "id": [self.ids[row] for row in rows],
            **({"checksum": [self.checksums[row] for row in rows]} if self.checksums else {}),
            "given": self.given[[*rows]].tolist(),
            "beforeReview": [self.before_review.get(row) for row in rows],
            **{name: self._spread(cells, rows) for name, cells in judgements.items()},
        }

    def reasons(self, rows: Sequence[int]) -> Columns:
        """The model's likeliest classes, and any annotators' answers as pairs of an annotator and a class."""
        judged, classes = (
            torch.tensor([row for row in rows if row < len(self.log_odds)]),
            len(self.data.classes),
        )
        chances = list[Any]()
        for chunk in row_chunks(len(judged), classes):
            p, likeliest = self.logits_of(judged[chunk]).softmax(1).topk(min(_CLASSES_SHOWN, classes))
            pairs = map(zip, likeliest.tolist(), p.double().round(decimals=3).tolist())
            chances += ([pair for pair in some if pair[1]] for some in pairs)
        has_model = self.record["held_out_accuracy"] is not None
        return ({"chances": self._spread(chances, rows)} if has_model else {}) | self._answers(rows)

    def _spread(self, cells: Sequence[Any], rows: Sequence[int]) -> list[Any]:
        """From a cell for each judged row."""
        following = iter(cells)
        return [next(following) if row < len(self.log_odds) else None for row in rows]

    def _answers(self, rows: Sequence[int]) -> Columns:
        if not (self.data.answers and self.audit.annotators):
            return {}
        answered, answers = self._answers_by_row
        starts, ends = (
            torch.searchsorted(answered, torch.tensor(rows, dtype=torch.long), right=right).tolist()
            for right in (False, True)
        )
        found = (answers[start:end].tolist() for start, end in zip(starts, ends, strict=True))
        return {"answers": [sorted(each)[:_MOST_ANSWERS] for each in found]}

    @cached_property
    def _answers_by_row(self) -> tuple[Tensor, Tensor]:
        """Each answer's row, ascending; and its annotator's place in the audit's list, with its label."""
        assert self.data.answers
        assert self.audit.annotators
        answers, (rows, order) = self.data.answers, self.data.answers.rows.sort()
        place_of = {name: place for place, name in enumerate(self.audit.annotators["annotator"])}
        places = torch.tensor([place_of.get(name, -1) for name in answers.names])
        return rows, torch.stack([places[answers.annotators], answers.labels], 1)[order]
