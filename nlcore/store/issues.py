"""The ranked list of labels that an audit writes, and so does a run whose strategy gives T."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nlcore.api import row_chunks
from nlcore.io import Table, csv_text
from nlcore.store.folder import ISSUES, SUGGESTIONS, RunFolder

Columns = Mapping[str, NDArray[Any]]
Issues = Columns
"""Most suspect first."""

_COLUMNS = ("id", "label", "suggested_label", "p_wrong", "flagged")


def listed(ids: ArrayLike, labels: ArrayLike, suggested: ArrayLike, p_wrong: ArrayLike) -> Issues:
    texts = (np.array(column, object) for column in (ids, labels, suggested))
    chances = np.array(p_wrong, float)
    return dict(zip(_COLUMNS, (*texts, chances, chances > 0.5), strict=True))


def write(issues: Issues, folder: RunFolder, proof: Columns) -> None:
    """`proof` are further columns, by which the samples are recognised where a file comes back as decisions."""
    write_columns({**issues, **proof}, folder, ISSUES)
    suggestions = {"id": issues["id"], "label": issues["suggested_label"], **proof}
    flagged = int(issues["flagged"].sum())
    write_columns({name: column[:flagged] for name, column in suggestions.items()}, folder, SUGGESTIONS)


def write_columns(columns: Columns, folder: RunFolder, name: str) -> None:
    cells = [np.where(each, "true", "false") if each.dtype == bool else each for each in columns.values()]
    chunks = row_chunks(len(cells[0]), 4 * len(cells))
    parts = (csv_text(zip(*(each[rows].tolist() for each in cells), strict=True)) for rows in chunks)
    folder.write_parts(name, chain([csv_text([[*columns]])], parts))


def read(path: Path) -> Issues | None:
    if not path.exists():
        return None
    table = Table.read(path, _COLUMNS)
    table.numbers(["p_wrong"])  # names a damaged cell; its float32 would lose digits
    return listed(*map(table.text, _COLUMNS[:4]))
