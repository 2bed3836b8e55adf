"""Copies of a user's folder."""

import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

Changes = Mapping[str, str | None]
"""As `DataSource.write_corrected` takes them."""


def copy_without(source: Path, files: Collection[Path], out: Path) -> None:
    """Links are followed, except one that leads back up or nowhere. The copy's folders can be written to."""
    out.mkdir()
    above = {folder.resolve() for folder in (source, *source.parents)}
    for entry in source.iterdir():
        if entry.is_dir() and entry.resolve() not in above:
            copy_without(entry, files, out / entry.name)
        elif entry.is_file() and entry not in files:
            shutil.copy2(entry, out / entry.name)


def by_row(ids: list[str], tested: list[bool], train: Changes, test: Changes) -> dict[int, str | None]:
    splits = (test if each else train for each in tested)
    return {
        row: changes[name]
        for row, (name, changes) in enumerate(zip(ids, splits, strict=True))
        if name in changes
    }
