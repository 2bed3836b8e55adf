"""A folder of classes in which some samples have moved or gone, each with its companions."""

import itertools
import json
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from nl_plugins.data.companions import (
    ARCHIVED_APPLE_DOUBLES,
    folded,
    folder_of,
    owner_names,
    renamed,
    stem_of,
)
from nl_plugins.data.copying import copy_without
from nl_plugins.data.folder_layout import Parts, Position


def write_moved(
    root: Path,
    found: Mapping[Parts, Position],
    changed: Mapping[Parts, str | None],
    companions: Mapping[Parts, list[Parts]],
    files: Collection[Parts],
    out: Path,
) -> None:
    """`changed` gives a sample's new class, or None to leave it out. `files` are all that the folder holds."""
    staying = {file for sample, own in companions.items() if sample not in changed for file in own}
    gone = {file for sample in changed for file in (sample, *companions.get(sample, ()))} - staying
    copy_without(root, {root.joinpath(*file) for file in gone}, out)
    spellings = {position.label: sample[position.depth] for sample, position in found.items()}
    class_folders = {(sample[: each.depth], each.label): sample[each.depth] for sample, each in found.items()}
    names = _TakenNames(found, files)
    for sample, label in changed.items():
        if label is None:
            continue
        depth, own = found[sample].depth, companions.get(sample, [])
        class_folder = class_folders.get((sample[:depth], label), spellings[label])
        folder = (*sample[:depth], class_folder, *sample[depth + 1 : -1])
        stem = stem_of(sample[-1])
        keep_name = any(_holds_name(root.joinpath(*file), sample[-1]) for file in own)
        places = _places(folder, stem, sample[depth] if keep_name else None)
        folder, new_stem = names.take_first(places, stem, own)
        for file in (sample, *own):
            target = out.joinpath(*_beside(file, folder), renamed(file[-1], stem, new_stem))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(root.joinpath(*file), target)
    _remove_emptied_folders(out, found, changed)


def _places(folder: Parts, stem: str, old_class: str | None) -> Iterator[tuple[Parts, str]]:
    """Folders and stems to try, since classes often number their files alike. With `old_class` the stem stays."""
    yield folder, stem
    if old_class:
        yield (*folder, f"from-{old_class}"), stem
    for number in itertools.count(2):
        yield ((*folder, f"from-{old_class}-{number}"), stem) if old_class else (folder, f"{stem}-{number}")


def _holds_name(companion: Path, name: str) -> bool:
    """LabelMe's and Pascal VOC's annotations name their picture, and would open another if it were renamed."""
    if companion.suffix.lower() not in (".json", ".xml", ".xmp"):
        return False
    text = companion.read_text("utf-8", errors="replace")
    return any(value in text for value in (f'"{name}"', json.dumps(name), f">{name}<"))


def _beside(file: Parts, folder: Parts) -> Parts:
    """Where a file goes whose sample goes to this folder."""
    if ARCHIVED_APPLE_DOUBLES not in file:
        return folder
    depth = file.index(ARCHIVED_APPLE_DOUBLES)
    return (*folder[:depth], ARCHIVED_APPLE_DOUBLES, *folder[depth:])


class _TakenNames:
    """A name that a sample gives up stays taken, so that no path in the copy means another sample than it did."""

    def __init__(self, samples: Iterable[Parts], files: Iterable[Parts]) -> None:
        self._stems = {self._key(sample[:-1], stem_of(sample[-1])) for sample in samples}
        self._starts = {self._key(folder_of(file), name) for file in files for name in owner_names(file[-1])}

    @staticmethod
    def _key(folder: Parts, name: str) -> str:
        return folded("/".join([*folder, name]))

    def take_first(
        self, places: Iterable[tuple[Parts, str]], old_stem: str, companions: Sequence[Parts]
    ) -> tuple[Parts, str]:
        """The first place where the sample would gain no file, and would lose no companion to another."""
        for folder, stem in places:
            names = (renamed(file[-1], old_stem, stem) for file in companions)
            starts = [stem, *(start for name in names for start in owner_names(name))]
            longer = {self._key(folder, start) for start in starts if len(start) > len(stem)}
            if self._key(folder, stem) not in self._starts and longer.isdisjoint(self._stems):
                break
        self._stems.add(self._key(folder, stem))
        self._starts.update(self._key(folder, start) for start in [*starts, *owner_names(stem)])
        return folder, stem


def _remove_emptied_folders(
    out: Path, found: Mapping[Parts, Position], changed: Mapping[Parts, str | None]
) -> None:
    """A class that is still in another split keeps its folder, since other loaders number classes by folder."""
    classes = {changed.get(sample, position.label) for sample, position in found.items()}
    emptied = set()
    for sample in changed:
        _, label, depth = found[sample]
        shortest = depth + 2 if label in classes else depth + 1
        emptied |= {sample[:length] for length in range(shortest, len(sample))}
    for folder in sorted(emptied, key=len, reverse=True):
        with suppress(OSError):  # it is not empty
            out.joinpath(*folder).rmdir()
