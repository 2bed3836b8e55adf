"""Learns from the training rows what kind each column is, and how it becomes features."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.columns import Blocks, Readings, categories_in, of_kind, respellings
from nl_plugins.data.dates import is_date, order_of
from nl_plugins.data.free_text import fitted_topics, usual_words
from nl_plugins.data.messages import listed
from nl_plugins.data.novelty import usual_values
from nlcore import Table

Found = dict[str, dict[str, Any]]
"""Readings while they are learned, with those of the columns that are left out."""

MOST_CATEGORIES = 100
SURVEYED = 300
_FEWEST_TO_TELL = 20
_WORDS_OF_A_SENTENCE = 4
_USED = {"number": "Numbers", "category": "Categories", "date": "Dates", "text": "Text"}
_LEFT_OUT = {
    "empty": "are empty",
    "remarks": "hold text in few rows",
    "names": "never repeat",
    "idle": "are mostly empty or never vary",
}


def remedy_for(section: str) -> str:
    return (
        f"If the column holds categories, say so: --set {section}.categories=NAME. "
        f"To leave it out: --set {section}.ignore=NAME."
    )


@attrs.frozen(eq=False)
class ColumnLearner:
    """It learns from these training rows, which have these labels."""

    table: Table
    rows: NDArray[np.int64]
    labels: NDArray[np.int64]
    section: str
    declared_categories: Collection[str]
    typed_categories: Collection[str]
    """Columns of the category type. They are no numbers or dates, though they may be text."""

    def kinds(self, names: Sequence[str], named: bool) -> Found:
        """Text that the user `named`, or that is all there is, counts however short or seldom it is."""
        found = {name: self._kind(name) for name in names}
        # A column that says next to nothing must not cost the text its encoder.
        if of_kind(found, "text") and not named:
            for name in of_kind(found, "category"):
                mostly_empty = 2 * self.table.blanks(name)[self.rows].sum() > len(self.rows)
                if mostly_empty or len(found[name]["values"]) == 1:
                    found[name] = {"kind": "idle"}
        if named or len(names) == 1:
            for name in of_kind(found, "remarks", "names"):
                found[name]["kind"] = "text"
        used = of_kind(found, *_USED)
        if len(used) == 1 and found[used[0]].get("sentences"):
            found[used[0]]["kind"] = "text"
        return found

    def _kind(self, name: str) -> dict[str, Any]:
        table, rows = self.table, self.rows
        filled = rows[~table.blanks(name)[rows]]
        if not len(filled):
            return {"kind": "empty"}
        declared, surveyed = name in self.declared_categories, filled[:SURVEYED]
        by_content = not declared and name not in self.typed_categories
        if by_content and table.holds_numbers(name, surveyed):
            return {"kind": "number"}
        cells = table.text(name)
        some = [cells[row].strip() for row in surveyed]
        if by_content and 2 * sum(map(is_date, some)) >= len(some):
            return {
                "kind": "date",
                "order": order_of([cells[row] for row in filled], name, remedy_for(self.section)),
            }
        values, words = categories_in(table, name)[rows], 0 if declared else usual_words(some)
        counts, enough = Counter(values), len(rows) >= _FEWEST_TO_TELL
        sentences = words >= _WORDS_OF_A_SENTENCE or (not declared and name.casefold() == "text")
        unique = sum(count == 1 for count in counts.values()) > len(filled) / 2
        if (unique and enough and not declared) or (sentences and len(counts) > MOST_CATEGORIES):
            if words < 2 and not sentences:
                return {"kind": "names"}
            return {"kind": "text" if 2 * len(filled) >= len(rows) else "remarks"}
        pairs = {*zip(values, self.labels.tolist(), strict=True)}
        commonest = sorted(counts, key=lambda value: (-counts[value], value))[:MOST_CATEGORIES]
        places = {value: place for place, value in enumerate(commonest)}
        spellings = {
            other: place
            for value, place in places.items()
            for other in respellings(value)
            if other not in counts
        }
        spellings |= {
            cells[row]: places[value] for row, value in zip(rows, values, strict=True) if value in places
        }
        return {
            "kind": "category",
            "spellings": spellings,
            "values": commonest,
            "as_label": enough and len(counts) == len(set(self.labels.tolist())) == len(pairs),
            "sentences": sentences,
        }

    @staticmethod
    def only_texts(found: Readings) -> list[str]:
        used = of_kind(found, *_USED)
        return used if used == of_kind(found, "text") else []

    def learned(
        self, found: Found, decimal: str | None, weakest_topic: float, topic_dtype: str
    ) -> tuple[Readings, Blocks]:
        """The readings of the columns that are used, and every row's features. It completes `found`."""
        for name in of_kind(found, "text"):
            cells = self.table.text(name)
            topics = fitted_topics([cells[row] for row in self.rows], weakest_topic, topic_dtype)
            found[name] |= topics or {"kind": "names"}
        readings = {name: reading for name, reading in found.items() if reading["kind"] in _USED}
        blocks = Blocks.read(self.table, readings, remedy_for(self.section), decimal)
        for name, reading in readings.items():
            block = blocks.of_column[name][self.rows]
            reading |= {**blocks.number_formats.get(name, {}), **usual_values(reading["kind"], block)}
            if reading["kind"] in ("number", "date"):
                reading |= {"fill": np.nanmedian(block, 0).tolist(), "gaps": bool(np.isnan(block).any())}
        return readings, blocks

    def notes(self, found: Readings, blocks: Mapping[str, NDArray[Any]]) -> list[str]:
        used = [
            f"{words}: {listed(names, 8)}."
            for kind, words in _USED.items()
            if (names := of_kind(found, kind))
        ]
        notes = [f"The features are these columns. {' '.join(used)}"] if used else []
        gaps = {name: int(np.isnan(blocks[name][:, 0]).sum()) for name in of_kind(found, "number", "date")}
        if counted := [f"{name} ({count:,})" for name, count in gaps.items() if count]:
            notes.append(
                f"Cells that are blank, n/a or a formula's error count as missing: {listed(counted, 8)}."
            )
        if copies := [name for name in of_kind(found, "category") if found[name]["as_label"]]:
            notes.append(
                f"These always match the label: {listed(copies, 8)}. If one was made from it, leave it out "
                f"with --set {self.section}.ignore=NAME."
            )
        left_out = ((reason, of_kind(found, kind)) for kind, reason in _LEFT_OUT.items())
        return notes + [
            f"Left out, as they {reason}: {listed(names, 8)}." for reason, names in left_out if names
        ]
