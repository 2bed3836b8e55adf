"""The ranked list of labels that an audit writes, and so does a run whose strategy gives T."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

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


def write(issues: Issues, folder: RunFolder) -> None:
    write_columns(issues, folder, ISSUES)
    suggestions = islice(zip(issues["id"], issues["suggested_label"], strict=True), issues["flagged"].sum())
    folder.write_text(SUGGESTIONS, csv_text([["id", "label"], *suggestions]))


def write_columns(columns: Columns, folder: RunFolder, name: str) -> None:
    cells = (np.where(each, "true", "false") if each.dtype == bool else each for each in columns.values())
    folder.write_text(name, csv_text([[*columns], *zip(*(each.tolist() for each in cells), strict=True)]))


def read(path: Path) -> Issues | None:
    if not path.exists():
        return None
    table = Table.read(path, _COLUMNS)
    table.numbers(["p_wrong"])  # names a damaged cell; its float32 would lose digits
    return listed(*map(table.text, _COLUMNS[:4]))
