"""A table's columns as features. How each is read is learned from the training rows, and kept as JSON."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.dates import as_date, date_features, order_of
from nl_plugins.data.free_text import fitted_topics, topics_of, usual_words
from nl_plugins.data.messages import listed
from nlcore import Table

Readings = Mapping[str, Mapping[str, Any]]
"""By column: its `kind`, and what that needs."""

MOST_CATEGORIES = 100
_SURVEYED, _FEWEST_TO_TELL = 300, 20
_NUMBER = re.compile(
    r"(?i)[-+\u2212]?([$€£¥]?[\d.,\s]*\d[.,]?(e[-+]?\d+)?\s*[%$€£¥]?|inf(inity)?)|true|false"
)
_WORDS_OF_A_SENTENCE = 4
_USED = {"number": "Numbers", "category": "Categories", "date": "Dates", "text": "Text"}
_LEFT_OUT = {
    "empty": "are empty",
    "remarks": "hold text in few rows",
    "names": "never repeat",
    "idle": "are mostly empty or never vary",
}


def _categories(table: Table, name: str) -> NDArray[np.object_]:
    """Only an empty cell is a blank here, as NA or None may well be a category."""
    cells = table.text(name)
    folded = {
        cell: " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).removesuffix(".")
        for cell in set(cells)
    }
    return np.array([folded[cell] for cell in cells], object)


@attrs.frozen(eq=False)
class ColumnReader:
    """It learns from these training rows, which have these labels."""

    table: Table
    rows: NDArray[np.int64]
    labels: NDArray[np.int64]
    section: str

    def kinds(
        self, names: Sequence[str], categorical: Collection[str], named: bool
    ) -> dict[str, dict[str, Any]]:
        """Text that the user `named`, or that is all there is, counts however short or seldom it is."""
        found = {name: self._kind(name, name in categorical) for name in names}
        if _of(found, "text"):  # a column that says next to nothing must not cost the text its encoder
            for name in _of(found, "category"):
                idle = len(found[name]["values"]) == 1 or 2 * self.table.blanks(name)[self.rows].sum() > len(
                    self.rows
                )
                found[name] = {"kind": "idle"} if idle and not named else found[name]
        alone = not any(reading["kind"] in _USED for reading in found.values())
        for reading in found.values():
            if reading["kind"] in ("remarks", "names") and (named or (alone and len(names) == 1)):
                reading["kind"] = "text"
        if len(used := [each for each in found.values() if each["kind"] in _USED]) == 1 and used[0].get(
            "sentences"
        ):
            used[0]["kind"] = "text"
        return found

    def _kind(self, name: str, categorical: bool) -> dict[str, Any]:
        table, rows = self.table, self.rows
        filled = rows[~table.blanks(name)[rows]]
        if not len(filled):
            return {"kind": "empty"}
        cells = table.text(name, int(filled[:_SURVEYED][-1]) + 1)
        some = [cells[row].strip() for row in filled[:_SURVEYED]]
        if not categorical and 2 * sum(bool(as_date(cell)) for cell in some) > len(some):
            cells = table.text(name)
            return {"kind": "date", "order": order_of([cells[row] for row in filled], name)}
        if not categorical and 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in some) >= len(some):
            return {"kind": "number"}
        values, words = _categories(table, name)[rows], 0 if categorical else usual_words(some)
        counts, enough = Counter(values), len(rows) >= _FEWEST_TO_TELL
        sentences = words >= _WORDS_OF_A_SENTENCE or (not categorical and name.casefold() == "text")
        unique = sum(count == 1 for count in counts.values()) > len(filled) / 2
        if (unique and enough and not categorical) or (sentences and len(counts) > MOST_CATEGORIES):
            kind = (
                "names"
                if words < 2 and not sentences
                else "text"
                if 2 * len(filled) >= len(rows)
                else "remarks"
            )
            return {"kind": kind}
        pairs = {*zip(values, self.labels.tolist(), strict=True)}
        as_label = enough and len(counts) == len(set(self.labels.tolist())) == len(pairs)
        commonest = sorted(counts, key=lambda value: (-counts[value], value))[:MOST_CATEGORIES]
        places, cells = {value: place for place, value in enumerate(commonest)}, table.text(name)
        # For an exported model, which cannot fold the case.
        spellings = {
            cells[row]: places[value] for row, value in zip(rows, values, strict=True) if value in places
        }
        return {
            "kind": "category",
            "spellings": spellings,
            "values": commonest,
            "as_label": as_label,
            "sentences": sentences,
        }

    @staticmethod
    def only_texts(found: Readings) -> list[str]:
        used = [name for name, reading in found.items() if reading["kind"] in _USED]
        return used if all(found[name]["kind"] == "text" for name in used) else []

    def learned(self, found: dict[str, dict[str, Any]]) -> tuple[Readings, NDArray[np.float32], list[str]]:
        """The readings of the columns that are used, every row's features, and notes on both."""
        for name in _of(found, "text"):
            cells = self.table.text(name)
            found[name] |= fitted_topics([cells[row] for row in self.rows]) or {"kind": "names"}
        readings = {name: reading for name, reading in found.items() if reading["kind"] in _USED}
        blocks = _blocks(self.table, readings, self.section)
        for name in (*_of(readings, "number"), *_of(readings, "date")):
            block = blocks[name][self.rows]
            readings[name] |= {"fill": np.nanmedian(block, 0).tolist(), "gaps": bool(np.isnan(block).any())}
        return readings, _joined(self.table, blocks, readings), self.notes(found, blocks)

    def notes(self, found: Readings, blocks: Mapping[str, NDArray[Any]]) -> list[str]:
        used = [
            f"{words}: {listed(names, 8)}." for kind, words in _USED.items() if (names := _of(found, kind))
        ]
        notes = [f"The features are these columns. {' '.join(used)}"] if used else []
        if blocks and (texts := _of(found, "text")):
            notes.append(
                "Beside other columns, text counts by its words. A pretrained encoder understands more, and reads "
                f"it alone: --input-column {shlex.quote(texts[0])}."
            )
        gaps = {
            name: int(np.isnan(blocks[name][:, 0]).sum())
            for name in (*_of(found, "number"), *_of(found, "date"))
        }
        if counted := [f"{name} ({count:,})" for name, count in gaps.items() if count]:
            notes.append(
                f"Cells that are blank, n/a or a formula's error count as missing: {listed(counted, 8)}."
            )
        if copies := [name for name in _of(found, "category") if found[name]["as_label"]]:
            notes.append(
                f"These always match the label: {listed(copies, 8)}. One that was made from it hides every wrong "
                f"label; leave it out with --set {self.section}.ignore=NAME."
            )
        left_out = ((reason, _of(found, kind)) for kind, reason in _LEFT_OUT.items())
        return notes + [
            f"Left out, as they {reason}: {listed(names, 8)}." for reason, names in left_out if names
        ]


def _of(readings: Readings, kind: str) -> list[str]:
    return [name for name, reading in readings.items() if reading["kind"] == kind]


def features_by(table: Table, readings: Readings, section: str) -> NDArray[np.float32]:
    return _joined(table, _blocks(table, readings, section), readings)


def _blocks(table: Table, readings: Readings, section: str) -> dict[str, NDArray[Any]]:
    """Numbers are read together, as they share one decimal mark. A category that is not known sets no column."""
    remedy = (
        f"If the column holds categories, say so: --set {section}.categories=NAME. "
        f"To leave it out: --set {section}.ignore=NAME."
    )
    numeric = _of(readings, "number")
    numbers = dict(zip(numeric, table.numbers(numeric, remedy, blanks=True).T, strict=True))

    def block(name: str, reading: Mapping[str, Any]) -> NDArray[Any]:
        if reading["kind"] == "number":
            return np.asarray(numbers[name][:, None])
        if reading["kind"] == "text":
            return topics_of(table.text(name), reading)
        if reading["kind"] == "date":
            cells, blank = table.text(name), table.blanks(name)
            return date_features(
                cells, blank, reading["order"], lambda row: f"Column '{name}' in {table.place(row)}"
            )
        places = {value: place for place, value in enumerate(reading["values"])}
        return np.eye(len(places) + 1, len(places), dtype=bool)[
            [places.get(value, -1) for value in _categories(table, name)]
        ]

    return {name: block(name, reading) for name, reading in readings.items()}


def _joined(table: Table, blocks: Mapping[str, NDArray[Any]], readings: Readings) -> NDArray[np.float32]:
    """A blank becomes the median and, if training rows had blanks, sets a column of its own."""
    parts: list[NDArray[Any]] = [np.zeros((len(table), 0))]
    for name, block in blocks.items():
        if "fill" not in readings[name] or not ((gaps := np.isnan(block)).any() or readings[name]["gaps"]):
            parts.append(block)
        else:
            parts += [np.where(gaps, readings[name]["fill"], block), gaps[:, : int(readings[name]["gaps"])]]
    return np.concatenate(parts, 1, dtype=np.float32)
