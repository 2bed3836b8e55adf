import os
from collections.abc import Iterator
from pathlib import Path

import attrs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from nl_plugins.data.checksums import file_checksum
from nl_plugins.data.companions import companions_of, masks_among
from nl_plugins.data.copying import Changes, entries_to_copy
from nl_plugins.data.folder_editing import write_moved
from nl_plugins.data.folder_indexes import refuse_references
from nl_plugins.data.folder_layout import Parts, id_of, sort_out
from nl_plugins.data.hf_dataset import HfDataset
from nl_plugins.data.image_source import ImageSource
from nl_plugins.data.images import is_image
from nl_plugins.data.listing import Listing
from nl_plugins.data.messages import listed, reading
from nl_plugins.data.parquet import Parquet
from nl_plugins.data.table_files import tables_in
from nlcore import Data, Labels, Unlabelled, UsageError, option

MOST_FILES = 5_000_000
_TEXTS_FOR_AN_IMAGE, _LONGEST_READ = 10, 2**13
_SYSTEM_NAMES = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "__pycache__", "icon\r")


@attrs.define
class Folder(ImageSource):
    """A folder with a folder of images or `.txt` files for each class, or with `train`, `val` and `test` of those.

    A class's folder may have folders of its own. Hidden and system entries are passed over.
    A sample's id is its path within the folder.
    """

    argument = "path"

    path: Path | None = option(None, "The folder.")
    splits_as_classes: bool = option(
        False, "Take folders as classes though they are named like splits, as `test` is.", formerly=True
    )

    @classmethod
    def accepts(cls, text: str) -> bool:
        path = Path(text).expanduser()
        if not os.path.isdir(path):  # noqa: PTH112
            return is_image(path.name)
        return not (Parquet.accepts(text) or HfDataset.accepts(text) or tables_in(path))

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
        above = frozenset(self.path.resolve().parents)
        for count, parts in enumerate(_walk(self.path, (), above, hidden)):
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
            found = f", only {listed([*map(id_of, others)], 3)}" if others else ""
            raise UsageError(
                f"{self.path} holds no images or .txt files{found}. Name a folder of those, or a table's own file."
            )
        notes = (
            [f"Passed over {len(hidden):,} hidden folder(s): {listed([*map(id_of, hidden)], 3)}."]
            if hidden
            else []
        )
        return self.path, images, [*notes, *_passed_over(others, f"are no {what}")]

    def load(self) -> Data:
        root, images, notes = self._images()
        found = sort_out(root, images, self.splits_as_classes)
        notes += _passed_over([parts for parts in images if parts not in found], "are in no class's folder")
        files, splits = list(found), np.array([each.split for each in found.values()])
        labels = Labels(
            [each.label for each in found.values()], lambda row: str(root.joinpath(*files[row]).parent)
        )
        classes = labels.of_rows(splits == "train").classes()
        listing = Listing([*map(id_of, files)], splits, classes, labels.positions(classes))
        paths = [root.joinpath(*parts) for parts in files]
        if _is_text(paths[0].name):
            listing = attrs.evolve(listing, checksums=[*map(file_checksum, paths)])
            return listing.with_inputs(_texts(paths), folder=root, notes=notes)
        return self._with_images(listing, paths, folder=root, notes=notes)

    def write_corrected(self, train: Changes, test: Changes, out: Path) -> None:
        root, images, _ = self._images()
        found = sort_out(root, images, self.splits_as_classes)
        changes = {**train, **test}
        changed = {parts: changes[id_of(parts)] for parts in found if id_of(parts) in changes}
        # A mask is read as a sample too. Unless it has another decision of its own, it follows its picture.
        masks = {
            mask
            for mask, picture in masks_among(found).items()
            if picture in changed and changed.get(mask, changed[picture]) == changed[picture]
        }
        images = [parts for parts in images if parts not in masks]
        found = {parts: position for parts, position in found.items() if parts not in masks}
        changed = {parts: label for parts, label in changed.items() if parts not in masks}
        files = [entry.relative_to(root).parts for entry in entries_to_copy(root, out) if entry.is_file()]
        others = sorted(set(files).difference(images))
        companions = companions_of(images, others)
        if changed:
            owned = {file for own in companions.values() for file in own}
            unowned = [file for file in others if file not in owned and not any(map(_is_hidden, file))]
            refuse_references(root, unowned, changed, found)
        write_moved(root, found, changed, companions, files, out)

    def unlabelled(self, shape: tuple[int, ...], columns: object) -> Unlabelled:
        root, images, notes = self._images()
        paths, ids = [root.joinpath(*parts) for parts in images], [*map(id_of, images)]
        read = (
            Unlabelled(_texts(paths), ids) if _is_text(paths[0].name) else self._new_images(paths, ids, shape)
        )
        return attrs.evolve(read, notes=[*notes, *read.notes])


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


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
        if _is_hidden(name):
            hidden += [(*parts, name)] if is_folder and name.startswith(".") else []
            continue
        if is_folder:
            yield from _walk(folder / name, (*parts, name), above | {real}, hidden)
        else:
            yield (*parts, name)


def _passed_over(files: list[Parts], reason: str) -> list[str]:
    return (
        [f"Passed over {len(files):,} file(s) that {reason}: {listed([*map(id_of, files)], 3)}."]
        if files
        else []
    )
