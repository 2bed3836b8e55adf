"""The ranked list of labels that an audit writes, and so does a run whose strategy gives T."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nlcore.io import ID_COLUMN, Table, csv_text
from nlcore.store.folder import ISSUES, SUGGESTIONS, RunFolder

Columns = Mapping[str, NDArray[Any]]
Issues = Columns
"""Most suspect first."""

_COLUMNS = ("id", "label", "suggested_label", "p_wrong", "flagged")


def listed(ids: ArrayLike, labels: ArrayLike, suggested: ArrayLike, p_wrong: ArrayLike) -> Issues:
    texts = (np.array(column, object) for column in (ids, labels, suggested))
    chances = np.array(p_wrong, float)
    return dict(zip(_COLUMNS, (*texts, chances, chances > 0.5), strict=True))


def write(issues: Issues, folder: RunFolder, id_column: str | None) -> None:
    write_columns(issues, folder, ISSUES)
    flagged = int(issues["flagged"].sum())
    suggestions = {"id": issues["id"][:flagged], "label": issues["suggested_label"][:flagged]}
    write_columns(
        suggestions | ({ID_COLUMN: np.full(flagged, id_column)} if id_column else {}), folder, SUGGESTIONS
    )


def write_columns(columns: Columns, folder: RunFolder, name: str) -> None:
    cells = (np.where(each, "true", "false") if each.dtype == bool else each for each in columns.values())
    folder.write_text(name, csv_text([[*columns], *zip(*(each.tolist() for each in cells), strict=True)]))


def read(path: Path) -> Issues | None:
    if not path.exists():
        return None
    table = Table.read(path, _COLUMNS)
    table.numbers(["p_wrong"])  # names a damaged cell; its float32 would lose digits
    return listed(*map(table.text, _COLUMNS[:4]))
