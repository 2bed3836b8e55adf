import itertools
import os
import shutil
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import attrs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from nl_plugins.data.copying import Changes, copy_without
from nl_plugins.data.image_source import ImageSource
from nl_plugins.data.images import is_image
from nl_plugins.data.listing import SPLITS, Listing
from nl_plugins.data.messages import listed, reading
from nl_plugins.data.parquet import Parquet
from nl_plugins.data.table_files import tables_in
from nlcore import Data, Labels, Unlabelled, UsageError, option

MOST_FILES = 5_000_000
_TEXTS_FOR_AN_IMAGE, _LONGEST_READ = 10, 2**13
_SYSTEM_NAMES = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "__pycache__", "icon\r")

Parts = tuple[str, ...]
"""A file's path below the data's folder."""


@attrs.define
class Folder(ImageSource):
    """A folder with a folder of images or `.txt` files for each class, or with `train`, `val` and `test` of those.

    A class's folder may have folders of its own. Hidden and system entries are passed over.
    A sample's id is its path within the folder.
    """

    argument = "path"

    path: Path | None = option(None, "The folder.")

    @classmethod
    def accepts(cls, text: str) -> bool:
        path = Path(text).expanduser()
        return not (Parquet.accepts(text) or tables_in(path)) if os.path.isdir(path) else is_image(path.name)  # noqa: PTH112

    @classmethod
    def example_options(cls, folder: Path, data: Data) -> dict[str, object]:
        for name in ("black", "white"):
            (folder / name).mkdir()
            Image.new("RGB", (4, 4), name).save(folder / name / "0.png")
        return {"path": folder}

    def _images(self) -> tuple[Path, list[Parts], list[str]]:
        if self.path is None:
            raise UsageError("The data folder needs a path. Give it: --data FOLDER.")
        if not self.path.is_dir():
            return self.path.parent, [(self.path.name,)], []
        images: list[Parts] = []
        others: list[Parts] = []
        hidden: list[Parts] = []
        for count, parts in enumerate(_walk(self.path, (), frozenset(), hidden)):
            if count == MOST_FILES:
                raise UsageError(f"{self.path} holds more than {MOST_FILES:,} files, nl's limit. Use a part.")
            (images if is_image(parts[-1]) else others).append(parts)
        what, texts = "images", [parts for parts in others if _is_text(parts[-1])]
        if len(texts) > _TEXTS_FOR_AN_IMAGE * len(images):  # images often come with a text file each
            what, images, others = (
                "texts",
                texts,
                [*images, *(parts for parts in others if not _is_text(parts[-1]))],
            )
        if not images:
            found = f", only {listed([*map(_id, others)], 3)}" if others else ""
            raise UsageError(
                f"{self.path} holds no images or .txt files{found}. Name a folder of those, or a table's own file."
            )
        notes = (
            [f"Passed over {len(hidden):,} hidden folder(s): {listed([*map(_id, hidden)], 3)}."]
            if hidden
            else []
        )
        return self.path, images, [*notes, *_passed_over(others, f"are no {what}")]

    def load(self) -> Data:
        root, images, notes = self._images()
        found = _sort_out(root, images)
        notes += _passed_over([parts for parts in images if parts not in found], "are in no class's folder")
        files, splits = list(found), np.array([split for split, _ in found.values()])
        labels = Labels(
            [name for _, name in found.values()], lambda row: str(root.joinpath(*files[row]).parent)
        )
        classes = labels.of_rows(splits == "train").classes()
        listing = Listing([*map(_id, files)], splits, classes, labels.positions(classes))
        paths = [root.joinpath(*parts) for parts in files]
        if _is_text(paths[0].name):
            return listing.with_inputs(_texts(paths), folder=root, notes=notes)
        return self._with_images(listing, paths, folder=root, notes=notes)

    def write_corrected(self, train: Changes, test: Changes, out: Path) -> None:
        root, images, _ = self._images()
        found, changes = _sort_out(root, images), {**train, **test}
        changed = {parts: changes[_id(parts)] for parts in found if _id(parts) in changes}
        depth = _depth_of_classes(found)
        spellings = {name: parts[depth] for parts, (_, name) in found.items()}
        copy_without(root, {root.joinpath(*parts) for parts in changed}, out)
        for parts, label in changed.items():
            if label is not None:
                first = target = out.joinpath(*parts[:depth], spellings[label], *parts[depth + 1 :])
                for number in itertools.count(2):  # classes often number their files alike
                    if not target.exists():
                        break
                    target = first.with_stem(f"{first.stem}-{number}")
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(root.joinpath(*parts), target)

    def unlabelled(self, shape: tuple[int, ...], columns: object) -> Unlabelled:
        root, images, notes = self._images()
        paths, ids = [root.joinpath(*parts) for parts in images], [*map(_id, images)]
        read = (
            Unlabelled(_texts(paths), ids) if _is_text(paths[0].name) else self._new_images(paths, ids, shape)
        )
        return attrs.evolve(read, notes=[*notes, *read.notes])


def _is_text(name: str) -> bool:
    return name.lower().endswith((".txt", ".md"))


def _texts(paths: list[Path]) -> NDArray[np.object_]:
    texts = np.empty(len(paths), object)
    for row, path in enumerate(paths):
        with reading(path, "UTF-8 text", "Save it as that."), path.open(encoding="utf-8-sig") as file:
            texts[row] = file.read(_LONGEST_READ).strip()
    return texts


def _walk(folder: Path, parts: Parts, above: frozenset[Path], hidden: list[Parts]) -> Iterator[Parts]:
    """Links are followed, except one that leads back up. Hidden folders are added to `hidden`."""
    if (real := folder.resolve()) in above:
        return
    try:
        with os.scandir(folder) as scan:
            entries = sorted((entry.name, entry.is_dir()) for entry in scan)
    except OSError as error:
        raise UsageError(
            f"Cannot list {folder}: {error.strerror}. Change its permissions, or move it."
        ) from None
    for name, is_folder in entries:
        if name.startswith(".") or name.lower() in _SYSTEM_NAMES:
            hidden += [(*parts, name)] if is_folder and name.startswith(".") else []
            continue
        if is_folder:
            yield from _walk(folder / name, (*parts, name), above | {real}, hidden)
        else:
            yield (*parts, name)


def _sort_out(root: Path, images: list[Parts]) -> dict[Parts, tuple[str, str]]:
    """Each labelled image's split and class."""
    depth = 0
    # An unpacked archive often wraps everything in one more folder.
    while len(tops := {parts[depth] for parts in images if len(parts) > depth + 1}) == 1:
        if any(len(parts) == depth + 2 for parts in images):
            break
        depth += 1
    inside = [parts for parts in images if len(parts) > depth + 1]
    if not inside:
        raise UsageError(
            f"{root} has no class folders. Put each class's images in one, or name a CSV of labels."
        )
    splits = {top: SPLITS.get(top.strip().lower()) for top in sorted(tops)}
    in_training = [parts for parts in inside if splits[parts[depth]] == "train"]
    only_splits = all(splits.values())
    if not only_splits and all(len(parts) == depth + 2 for parts in in_training):  # a train may be a vehicle
        return {parts: ("train", _text(parts[depth])) for parts in inside}
    if not only_splits:
        strangers = listed([top for top, split in splits.items() if not split], 3)
        raise UsageError(
            f"{root} has {strangers} beside '{in_training[0][depth]}', so its folders could be classes or splits. "
            "Keep only train, val and test in it, or name the folder that holds the classes."
        )
    if not any(len(parts) > depth + 2 for parts in in_training):
        raise UsageError(f"{root} has no class folders in a folder 'train'. Put each class's images in one.")
    return {
        parts: (str(splits[parts[depth]]), _text(parts[depth + 1]))
        for parts in inside
        if len(parts) > depth + 2
    }


def _depth_of_classes(found: dict[Parts, tuple[str, str]]) -> int:
    """The part of every path that names its class."""
    depths = range(min(map(len, found)) - 1)
    return next(
        depth for depth in depths if all(_text(parts[depth]) == name for parts, (_, name) in found.items())
    )


def _text(name: str) -> str:
    """macOS stores accents apart from their letters, and a name may hold bytes that are no text at all."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _id(parts: Parts) -> str:
    return _text("/".join(parts))


def _passed_over(files: list[Parts], reason: str) -> list[str]:
    return (
        [f"Passed over {len(files):,} file(s) that {reason}: {listed([*map(_id, files)], 3)}."]
        if files
        else []
    )
