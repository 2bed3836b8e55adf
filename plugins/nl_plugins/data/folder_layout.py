"""What a folder's subfolders stand for: a wrapper, a split or a class."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nl_plugins.data.messages import listed
from nl_plugins.data.split_words import FILLERS, SPLITS, UNLABELLED, other_words, splits_of_folders, words_of
from nlcore import UsageError

Parts = tuple[str, ...]
"""A file's path below the data's folder."""

_ALSO_CLASSES = ("train", "training", "dev", "development")
_IF_CLASSES = "If they are all classes, say so: --set folder.splits_as_classes=true."


class Position(NamedTuple):
    split: str
    label: str
    depth: int
    """The part of the sample's path that names its class."""


def name_as_text(name: str) -> str:
    """macOS stores accents apart from their letters, and a name may hold bytes that are no text at all."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def id_of(parts: Parts) -> str:
    return name_as_text("/".join(parts))


def sort_out(root: Path, samples: Sequence[Parts], splits_as_classes: bool) -> dict[Parts, Position]:
    """The split and class of each sample that has a class."""
    depth = 0
    # An unpacked archive often wraps everything in one more folder.
    while len({parts[depth] for parts in samples if len(parts) > depth + 1}) == 1:
        if any(len(parts) == depth + 2 for parts in samples):
            break
        depth += 1
    inside = [parts for parts in samples if len(parts) > depth + 1]
    if not inside:
        raise UsageError(
            f"{root} has no class folders. Put each class's images in one, or name a CSV of labels."
        )
    tops: dict[str, list[Parts]] = {}
    for parts in inside:
        tops.setdefault(parts[depth], []).append(parts)
    nested = {top for top, own in tops.items() if any(len(parts) > depth + 2 for parts in own)}
    splits = splits_of_folders(tops)
    plain_names = all(top.strip().lower() in SPLITS for top in tops)
    plain_splits = plain_names and any(splits[top] == "train" for top in nested)
    if _are_classes(tops, splits, depth) or (splits_as_classes and not plain_splits):
        return {parts: Position("train", name_as_text(parts[depth]), depth) for parts in inside}
    _require_clear_splits(root, sorted(tops), splits, nested)
    depths = _class_depths(tops, splits, depth)
    found = {}
    for parts in inside:
        split, own_depth = splits[parts[depth]], depths[parts[depth]]
        if split != UNLABELLED and len(parts) > own_depth + 1:
            found[parts] = Position(split, name_as_text(parts[own_depth]), own_depth)
    if not any(position.split == "train" for position in found.values()):
        raise _without_classes(root, splits)
    return found


def _are_classes(tops: Mapping[str, list[Parts]], splits: Mapping[str, str], depth: int) -> bool:
    """A train may be a vehicle, and `valid` may stand beside `invalid`."""
    if len(splits) != 1 or len(tops) == 1:
        return not splits
    (top,) = splits
    if top.lower() == "valid":
        return any(re.match(r"(?i)(in|not|non)[ _-]?valid", other) for other in tops)
    own_samples = any(len(parts) == depth + 2 for parts in tops[top])
    inner = {parts[depth + 1] for parts in tops[top] if len(parts) > depth + 2}
    return top.strip().lower() in _ALSO_CLASSES and own_samples and len(inner) < 2


def _require_clear_splits(root: Path, tops: list[str], splits: Mapping[str, str], nested: set[str]) -> None:
    training = [top for top, split in splits.items() if split == "train"]
    if strangers := [top for top in tops if top not in splits]:
        raise UsageError(
            f"{root} has {listed(strangers, 3)} beside '{min(training or splits)}', so its folders could be classes "
            f"or splits. Keep only classes or only splits in it, or name the folder that holds the classes. "
            + _IF_CLASSES
        )
    if not nested.intersection(training):
        raise _without_classes(root, splits)
    for split in ("train", "val", "test"):
        own = [top for top in tops if splits[top] == split]
        if len({other_words(top) for top in own}) > 1:
            raise UsageError(
                f"{root} has several folders that could be the split '{split}': {listed(own, 3)}. Keep one of "
                f"them in it. {_IF_CLASSES}"
            )


def _without_classes(root: Path, splits: Mapping[str, str]) -> UsageError:
    training = min((top for top, split in splits.items() if split == "train"), default="train")
    return UsageError(
        f"{root} has no class folders in a folder '{training}', and its own folders are named for splits: "
        f"{listed(sorted(splits), 3)}. Put each class's images in a folder within '{training}', or name a CSV of "
        f"paths and labels. {_IF_CLASSES}"
    )


def _class_depths(tops: Mapping[str, list[Parts]], splits: Mapping[str, str], depth: int) -> dict[str, int]:
    """A split's archive may unpack into a folder of its own, as in seg_train/seg_train or test/images."""
    depths: dict[str, int] = {}
    classes: set[str] = set()
    for top in sorted(tops, key=lambda top: splits[top] != "train"):
        depths[top] = depth + 1
        while len(inner := {parts[depths[top]] for parts in tops[top] if len(parts) > depths[top] + 1}) == 1:
            (name,) = inner
            words = set(words_of(name))
            wraps = name == top or (words and words <= FILLERS) or splits_of_folders([name])
            if name in classes or not wraps:
                break
            depths[top] += 1
        if splits[top] == "train":
            classes |= inner
    return depths
