"""Copies of a user's folder."""

import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

Changes = Mapping[str, str | None]
"""As `DataSource.write_corrected` takes them."""


def entries_to_copy(source: Path, out: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """All files and folders, each folder before its own.

    Links are followed, except one that leads nowhere, back up, or to where the copy is being written.
    """
    real = source.resolve()
    above = above | {real, out.resolve()} if above else frozenset([real, *real.parents, out.resolve()])
    for entry in sorted(source.iterdir()):
        if entry.is_dir() and entry.resolve() not in above:
            yield entry
            yield from entries_to_copy(entry, out, above)
        elif entry.is_file():
            yield entry


def copy_without(source: Path, files: Collection[Path], out: Path) -> None:
    """The copy holds no links, and its folders can be written to."""
    out.mkdir()
    for entry in entries_to_copy(source, out):
        if entry.is_dir():
            (out / entry.relative_to(source)).mkdir()
        elif entry not in files:
            shutil.copy2(entry, out / entry.relative_to(source))


def by_row(ids: list[str], tested: list[bool], train: Changes, test: Changes) -> dict[int, str | None]:
    splits = (test if each else train for each in tested)
    return {
        row: changes[name]
        for row, (name, changes) in enumerate(zip(ids, splits, strict=True))
        if name in changes
    }


def of_part(cells: Mapping[int, str | None], start: int, count: int) -> dict[int, str | None]:
    """The changes to one of the files that a table was joined from, by that file's own rows."""
    return {row - start: cell for row, cell in cells.items() if start <= row < start + count}
