"""A table's columns as features. How each is read is learned from the training rows, and kept as JSON."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.dates import as_date, date_features, order_of
from nl_plugins.data.messages import listed
from nlcore import Table

Readings = Mapping[str, Mapping[str, Any]]
"""By column: its `kind`, and what that needs."""

MOST_CATEGORIES = 100
_SURVEYED, _FEWEST_TO_TELL = 300, 20
_NUMBER = re.compile(
    r"(?i)[-+\u2212]?([$€£¥]?[\d.,\s]*\d[.,]?(e[-+]?\d+)?\s*[%$€£¥]?|inf(inity)?)|true|false"
)
_REMEDY = "If the column holds categories, say so: --set csv.categories=NAME. To leave it out: --set csv.ignore=NAME."
_LEFT_OUT = {
    "empty": "are empty",
    "text": "hold free text or never repeat",
}


def _categories(table: Table, name: str) -> NDArray[np.object_]:
    """Only an empty cell is a blank here, as NA or None may well be a category."""
    cells = table.text(name)
    folded = {
        cell: " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).removesuffix(".")
        for cell in set(cells)
    }
    return np.array([folded[cell] for cell in cells], object)


def _reading(
    table: Table, name: str, rows: NDArray[np.int64], labels: NDArray[np.int64], categorical: bool
) -> dict[str, Any]:
    filled = rows[~table.blanks(name)[rows]]
    if not len(filled):
        return {"kind": "empty"}
    if not categorical:
        cells = table.text(name, int(filled[:_SURVEYED][-1]) + 1)
        some = [cells[row].strip() for row in filled[:_SURVEYED]]
        if 2 * sum(bool(as_date(cell)) for cell in some) > len(some):
            cells = table.text(name)
            return {"kind": "date", "order": order_of([cells[row] for row in filled], name)}
        if 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in some) >= len(some):
            return {"kind": "number"}
    values = _categories(table, name)[rows]
    counts, enough = Counter(values), len(rows) >= _FEWEST_TO_TELL
    if enough and not categorical and sum(count == 1 for count in counts.values()) > len(filled) / 2:
        return {"kind": "text"}
    pairs = {*zip(values, labels.tolist(), strict=True)}
    as_label = enough and len(counts) == len(set(labels.tolist())) == len(pairs)
    commonest = sorted(counts, key=lambda value: (-counts[value], value))[:MOST_CATEGORIES]
    return {"kind": "category", "values": commonest, "as_label": as_label}


def learned(
    table: Table,
    names: Sequence[str],
    rows: NDArray[np.int64],
    labels: NDArray[np.int64],
    categorical: Collection[str | None],
) -> tuple[Readings, NDArray[np.float32], list[str]]:
    """From these training rows and their labels: the readings, every row's features, and notes on both."""
    found = {name: _reading(table, name, rows, labels, name in categorical) for name in names}
    readings = {name: reading for name, reading in found.items() if reading["kind"] not in _LEFT_OUT}
    blocks = _blocks(table, readings)
    for name, block in blocks.items():
        if readings[name]["kind"] != "category":
            readings[name] |= {
                "fill": np.nanmedian(block[rows], 0).tolist(),
                "gaps": bool(np.isnan(block[rows]).any()),
            }
    return readings, _joined(table, blocks, readings), [*_notes(found, blocks)]


def features_by(table: Table, readings: Readings) -> NDArray[np.float32]:
    return _joined(table, _blocks(table, readings), readings)


def _blocks(table: Table, readings: Readings) -> dict[str, NDArray[Any]]:
    """Numbers are read together, as they share one decimal mark. A category that is not known sets no column."""
    numeric = [name for name, reading in readings.items() if reading["kind"] == "number"]
    numbers = dict(zip(numeric, table.numbers(numeric, _REMEDY, blanks=True).T, strict=True))

    def block(name: str, reading: Mapping[str, Any]) -> NDArray[Any]:
        if reading["kind"] == "number":
            return np.asarray(numbers[name][:, None])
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


def _notes(readings: Readings, blocks: Mapping[str, NDArray[Any]]) -> Iterator[str]:
    def of(kind: str) -> list[str]:
        return [name for name, reading in readings.items() if reading["kind"] == kind]

    kinds = {"number": "Numbers", "category": "Categories", "date": "Dates"}
    yield "The features are these columns. " + " ".join(
        f"{words}: {listed(of(kind), 8)}." for kind, words in kinds.items() if of(kind)
    )
    gaps = {name: int(np.isnan(blocks[name][:, 0]).sum()) for name in (*of("number"), *of("date"))}
    if counted := [f"{name} ({count:,})" for name, count in gaps.items() if count]:
        yield f"Cells that are blank, n/a or a formula's error count as missing: {listed(counted, 8)}."
    if copies := [name for name in of("category") if readings[name]["as_label"]]:
        yield (
            f"These always match the label: {listed(copies, 8)}. One that was made from it hides every wrong label; "
            "leave it out with --set csv.ignore=NAME."
        )
    for kind, reason in _LEFT_OUT.items():
        if of(kind):
            yield f"Left out, as they {reason}: {listed(of(kind), 8)}."
