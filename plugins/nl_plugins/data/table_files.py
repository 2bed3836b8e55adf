"""A folder with a table for each split, as on the Hugging Face Hub."""

import os
from collections.abc import Sequence
from pathlib import Path

from nl_plugins.data.split_words import UNLABELLED, split_of_file, splits_of_folders
from nlcore import Table

_TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json")
SUFFIXES = (*_TEXT_SUFFIXES, *(f"{suffix}.gz" for suffix in _TEXT_SUFFIXES), ".xlsx", ".xlsm")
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
        named = {path: split_of_file(path.name) for path in files if path.name.lower().endswith(SUFFIXES)}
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
    tables = [_with_paths_from(folder, Table.read(path, expected)) for path in splits]
    joined = Table.joined(tables, folder)
    if joined.find("split"):
        return joined
    return joined.with_column("split", [splits[table.path] for table in tables for _ in range(len(table))])


def _with_paths_from(folder: Path, table: Table) -> Table:
    if "file_name" not in table.names:
        return table
    start = table.path.parent.relative_to(folder)
    return table.with_column("file_name", [(start / cell).as_posix() for cell in table.text("file_name")])
