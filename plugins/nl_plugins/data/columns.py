"""A table's columns as features, by readings that were learned from the training rows and are kept as JSON."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.dates import date_features, order_of
from nl_plugins.data.free_text import topics_of
from nlcore import Table

Readings = Mapping[str, Mapping[str, Any]]
"""By column: its `kind`, and what that needs."""


def of_kind(readings: Readings, *kinds: str) -> list[str]:
    return [name for kind in kinds for name, reading in readings.items() if reading["kind"] == kind]


def folded_category(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).removesuffix(".")


def respellings(category: str) -> list[str]:
    """How another program may write a code or a time: a column with a blank has 10115.0 for 10115."""
    found = re.fullmatch(r"(-?[\d:]+)(\.0+)?", category)
    return [found[1], f"{found[1]}.0"] if found else []


def categories_in(table: Table, name: str) -> NDArray[np.object_]:
    """Only an empty cell is a blank here, as NA or None may well be a category."""
    cells = table.text(name)
    folded = {cell: folded_category(cell) for cell in set(cells)}
    return np.array([folded[cell] for cell in cells], object)


def _one_hot(cells: Sequence[str], reading: Mapping[str, Any]) -> NDArray[np.bool_]:
    """A stored spelling is looked up, and any other is folded, as in an exported model."""
    places, spellings = (
        {value: place for place, value in enumerate(reading["values"])},
        reading.get("spellings", {}),
    )
    found = {cell: spellings.get(cell, places.get(folded_category(cell), -1)) for cell in set(cells)}
    return np.eye(len(places) + 1, len(places), dtype=bool)[[found[cell] for cell in cells]]


@attrs.frozen(eq=False)
class Blocks:
    """Each column's features, with NaN for a blank number or date. A category that is not known sets no feature."""

    of_column: dict[str, NDArray[Any]]
    number_formats: Readings

    @staticmethod
    def read(table: Table, readings: Readings, remedy: str, decimal: str | None) -> "Blocks":
        """`remedy` ends the message about a cell that does not fit its column."""
        numeric = of_kind(readings, "number")
        values, formats = table.numbers_and_formats(
            numeric, remedy, blanks=True, decimal=decimal, trained=readings
        )
        numbers = dict(zip(numeric, values.T, strict=True))

        def block(name: str, reading: Mapping[str, Any]) -> NDArray[Any]:
            if reading["kind"] == "number":
                return np.asarray(numbers[name][:, None])
            if reading["kind"] == "text":
                return topics_of(table.text(name), reading)
            if reading["kind"] == "date":
                order = order_of(table.text(name), name, remedy, trained=reading["order"])
                return date_features(table, name, order, remedy)
            return _one_hot(table.text(name), reading)

        return Blocks({name: block(name, reading) for name, reading in readings.items()}, formats)

    def of_rows(self, rows: NDArray[np.int64]) -> "Blocks":
        return Blocks({name: block[rows] for name, block in self.of_column.items()}, self.number_formats)

    def joined(self, readings: Readings) -> NDArray[np.float32]:
        """A blank becomes the median and, if training rows had blanks, sets a feature of its own."""
        parts: list[NDArray[Any]] = []
        for name, reading in readings.items():
            block = self.of_column[name]
            if "fill" not in reading:
                parts.append(block)
                continue
            gaps = np.isnan(block)
            filled = np.where(gaps, np.float32(reading["fill"]), block) if gaps.any() else block
            parts.append(
                filled.clip(*np.array(reading["bounds"], np.float32)) if "bounds" in reading else filled
            )
            if reading["gaps"]:
                parts.append(gaps[:, :1])
        return np.concatenate(parts, 1, dtype=np.float32)
