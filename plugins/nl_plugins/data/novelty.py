"""Names the columns whose values at prediction are mostly ones that the model never saw."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.columns import Blocks, Readings
from nlcore import Table

_NEW_VALUES = {
    "category": "categories that the model does not know",
    "text": "texts without a word that the model knows",
    "number": "numbers that are blank or outside the training data's range",
    "date": "blank",
}


def usual_values(kind: str, block: NDArray[Any]) -> dict[str, Any]:
    """From a column's features in the training rows: what its reading keeps, to tell new values by."""
    facts: dict[str, Any] = (
        {"range": [float(np.nanmin(block)), float(np.nanmax(block))]} if kind == "number" else {}
    )
    return facts | {"unknown": float(_unknown({"kind": kind, **facts}, block).mean())}


def _unknown(reading: Mapping[str, Any], block: NDArray[Any]) -> NDArray[np.bool_]:
    """The rows in which the column tells the model nothing, or something that it has not seen."""
    if reading["kind"] in ("category", "text"):
        return np.asarray(~block.any(1))
    low, high = reading.get("range", (-np.inf, np.inf))
    return np.asarray(~((block[:, 0] >= low) & (block[:, 0] <= high)))


def novelty_warnings(table: Table, readings: Readings, blocks: Blocks) -> Iterator[str]:
    for name, reading in readings.items():
        unknown = _unknown(reading, blocks.of_column[name])
        # Training rows have blanks and rare categories too, so it is most of the rest that must be new.
        if unknown.mean() > (1 + reading.get("unknown", 0)) / 2:
            example = table.cell(name, int(unknown.argmax())).strip()[:40]
            what = _NEW_VALUES[reading["kind"]] + (f", such as '{example}'" if example else "")
            yield (
                f"In the column '{name}', {unknown.sum():,} of {len(unknown):,} cells are {what}. Check that it is "
                "written as in the training data."
            )
