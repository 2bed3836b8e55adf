"""The files that belong to a sample by their name: its caption, mask, annotation or AppleDouble file."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import PurePath

from nl_plugins.data.folder_layout import Parts

APPLE_DOUBLE = "._"
ARCHIVED_APPLE_DOUBLES = "__MACOSX"
_AFTER_A_STEM = re.compile(r"\.|[_ -](?=[^\W\d_])")
_MASK_ENDING = re.compile(r"(?i)[._ -](mask|seg|segmentation|gt)([_-]?\d+)?$")
_JPEG = (".jpg", ".jpeg")


def folded(name: str) -> str:
    """Names that are the same in this form are one file on macOS and Windows."""
    return unicodedata.normalize("NFC", name).casefold()


def stem_of(name: str) -> str:
    return PurePath(name).stem


def folder_of(file: Parts) -> Parts:
    """A zip from macOS keeps AppleDouble files in a tree of their own. They count as beside their samples."""
    return tuple(part for part in file[:-1] if part != ARCHIVED_APPLE_DOUBLES)


def owner_names(name: str) -> list[str]:
    """The names and stems of the samples that a file could belong to, the longest first.

    `a.png.json`, `a.txt`, `a_mask.npy` and `._a.png` all belong to `a.png`.
    """
    name = name.removeprefix(APPLE_DOUBLE)
    ends = [match.start() for match in _AFTER_A_STEM.finditer(name) if match.start()]
    return [name, *(name[:end] for end in reversed(ends))]


def masks_among(samples: Collection[Parts]) -> dict[Parts, Parts]:
    """The pictures that are another's mask, each with that picture.

    They are `a_mask.png` beside `a.jpg`, or `a.png` beside `a.jpg` where most JPEG files have such a twin.
    """
    by_stem = {(sample[:-1], stem_of(sample[-1])): sample for sample in samples}
    photos = {(each[:-1], stem_of(each[-1])): each for each in samples if each[-1].lower().endswith(_JPEG)}
    by_stem |= photos
    masks, twins = {}, {}
    for sample in samples:
        folder, stem = sample[:-1], stem_of(sample[-1])
        ending = _MASK_ENDING.search(stem)
        if ending and (folder, stem[: ending.start()]) in by_stem:
            masks[sample] = by_stem[folder, stem[: ending.start()]]
        elif (folder, stem) in photos and not sample[-1].lower().endswith(_JPEG):
            twins[sample] = photos[folder, stem]
    return masks | twins if len(twins) > max(1, len(photos) / 2) else masks


def companions_of(samples: Collection[Parts], others: Iterable[Parts]) -> dict[Parts, list[Parts]]:
    """Each sample's companions, if it has any. Samples that share a stem share that stem's."""
    by_name: dict[tuple[Parts, str], list[Parts]] = {}
    for sample in samples:
        for name in (sample[-1], stem_of(sample[-1])):
            by_name.setdefault((sample[:-1], folded(name)), []).append(sample)
    companions: dict[Parts, list[Parts]] = {}
    for file in others:
        for name in owner_names(file[-1]):
            alike = by_name.get((folder_of(file), folded(name)), [])
            exact = [sample for sample in alike if name in (sample[-1], stem_of(sample[-1]))]
            for sample in exact or alike:
                companions.setdefault(sample, []).append(file)
            if alike:
                break
    return companions


def renamed(companion: str, old_stem: str, new_stem: str) -> str:
    """A companion's name once its sample has another stem."""
    if old_stem == new_stem:
        return companion
    mark = APPLE_DOUBLE if companion.startswith(APPLE_DOUBLE) else ""
    own_stem = next(name for name in owner_names(companion) if folded(name) == folded(old_stem))
    return mark + new_stem + companion[len(mark + own_stem) :]
