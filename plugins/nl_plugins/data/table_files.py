"""A folder with a table for each split, as on the Hugging Face Hub."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nl_plugins.data.split_words import UNLABELLED, split_of_file, splits_of_folders
from nlcore import Table

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xlsx", ".xlsm")
_METADATA = ("metadata.csv", "metadata.jsonl")


def _entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """Its folders, and its files."""
    _, folders, files = next(os.walk(folder), (None, [], []))
    inner, own = (
        [folder / name for name in sorted(names) if name[0] not in "._"] for names in (folders, files)
    )
    return inner, own


def tables_in(folder: Path) -> dict[Path, str]:
    """Each with its split, and the training split's first."""
    return dict(sorted(_tables_in(folder).items(), key=lambda item: item[1] != "train"))


def _tables_in(folder: Path) -> dict[Path, str]:
    """`train.csv` and the like, or a `metadata.csv` beside images that are in no class folders."""
    folders, files = _entries(folder)
    if [path.name for path in folders] == ["data"] and (inner := _tables_in(folders[0])):
        return inner
    if any(path.suffix.lower() in (".parquet", ".pq") for path in files):
        return {}
    if not folders:
        named = {path: split_of_file(path.name) for path in files if path.suffix.lower() in SUFFIXES}
        if "train" in named.values():
            return {path: split for path, split in named.items() if split}
        return {path: "train" for path in files if path.name.lower() in _METADATA}
    found: dict[Path, str] = {}
    splits = splits_of_folders([part.name for part in folders])
    for part in folders:
        if not (split := splits.get(part.name) or split_of_file(part.name)):
            return {}
        inner_folders, inner_files = _entries(part)
        found |= {path: split for path in inner_files if path.name.lower() in _METADATA and not inner_folders}
    found = {path: split for path, split in found.items() if split != UNLABELLED}
    return found if "train" in found.values() else {}


def joined_table(folder: Path, expected: Sequence[str]) -> Table:
    """With a `split` column, and images' names as paths from the folder."""
    splits = tables_in(folder)
    tables = [Table.read(path, expected) for path in splits]
    ends, columns = np.cumsum([len(table) for table in tables]), dict[str, list[str]]()
    for name in filter(None, tables[0].names):
        for table in tables:
            cells = table.text(name) if table.find(name) else [""] * len(table)
            start = table.path.parent.relative_to(folder) if name == "file_name" else None
            columns.setdefault(name, []).extend(
                (start / cell).as_posix() if start else cell for cell in cells
            )
    if not tables[0].find("split"):
        columns["split"] = [splits[table.path] for table in tables for _ in range(len(table))]
    return Table.of(columns, folder, partial(_place, tables, ends))


def _place(tables: Sequence[Table], ends: Any, row: int) -> str:
    index = int(np.searchsorted(ends, row, "right"))
    return tables[index].place(row - ends[index] + len(tables[index]))
