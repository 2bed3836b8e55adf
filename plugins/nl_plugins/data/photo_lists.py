"""Large sets of photos that come with lists of their files, and are streamed."""

from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np
from attrs.validators import ge

from nl_plugins.data.decoding import STRETCHED, Shape
from nl_plugins.data.image_source import for_the_backbone
from nl_plugins.data.images import Images, stored_framing
from nl_plugins.data.listing import SKIP_BROKEN_HELP
from nl_plugins.data.messages import reading
from nlcore import Data, DataSource, Framing, Samples, Unlabelled, UsageError, option

UNPACK_AGAIN = "Unpack the annotations again."
_PROBED = 1000


@attrs.frozen
class _Photos:
    folder: Path
    keys: Sequence[str]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> Path:
        return self.folder / self.keys[index]


def own_copy(folder: Path | None, name: str, origin: str) -> Path:
    if folder is None:
        raise UsageError(
            f"{name} cannot be downloaded. Ask its authors for a copy ({origin}), unpack it, and give its folder as "
            "--data-dir."
        )
    return folder


def lines_in(folder: Path, *names: str) -> list[str]:
    """Of the first of these files that exists."""
    if (path := next((folder / name for name in names if (folder / name).is_file()), None)) is None:
        raise UsageError(
            f"There is no {' or '.join(names)} in {folder}. Give the unpacked data's folder as --data-dir."
        )
    with reading(path, "text", UNPACK_AGAIN):
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    if not lines:
        raise UsageError(f"{path} is empty. {UNPACK_AGAIN}")
    return lines


def labels_in(folder: Path, *names: str) -> dict[str, int]:
    with reading(folder / names[0], "lines of a path and a class number", UNPACK_AGAIN):
        return {key: int(label) for key, label in map(str.split, lines_in(folder, *names))}


@attrs.frozen
class PhotoList:
    """One split: each photo's path within the data's folder, and its class."""

    keys: Sequence[str]
    labels: Sequence[int]


@attrs.define
class PhotoListSource(DataSource):
    image_size: int = option(
        224, "The side that the photos are read at, unless a backbone frames them.", ge(1)
    )
    preprocess: bool = option(
        True, "Under a pretrained backbone, resize and crop the photos as it wants.", formerly=False
    )
    skip_broken: bool = option(False, f"{SKIP_BROKEN_HELP} Every photo is then decoded once before training.")

    def _lists(self) -> tuple[Path, Sequence[str], PhotoList, PhotoList]:
        """The data's folder, its classes, and its training and test splits."""
        raise NotImplementedError

    @property
    def _square(self) -> Shape:
        return self.image_size, self.image_size, 3

    def load(self) -> Data:
        folder, classes, train_list, test_list = self._lists()
        files = _Photos(folder, train_list.keys)
        framed = for_the_backbone(self, files, np.arange(len(files))) if self.preprocess else None
        shape, framing = framed or (self._square, STRETCHED)
        stored = {"framing": attrs.asdict(framing)} if framed else None
        train, train_notes = self._streamed(folder, train_list, shape, framing)
        test, test_notes = self._streamed(folder, test_list, shape, framing)
        return Data(train, classes, test=test, folder=folder, notes=train_notes + test_notes, reading=stored)

    def unlabelled(self, shape: tuple[int, ...], columns: Sequence[str] | None) -> Unlabelled:
        folder, _, _, test_list = self._lists()
        size = (shape[1], shape[2], shape[0]) if "framing" in (self.reading or {}) else self._square
        test, notes = self._streamed(folder, test_list, size, stored_framing(self.reading))
        return Unlabelled(test.inputs, test.ids, notes=notes)

    def _streamed(
        self, folder: Path, photos: PhotoList, shape: Shape, framing: Framing
    ) -> tuple[Samples, list[str]]:
        """Also a note on the photos that are skipped."""
        self._require_unpacked(folder, photos.keys)
        images = Images(_Photos(folder, photos.keys), shape, framing=framing)
        if not self.skip_broken:
            return Samples(images, photos.labels, ids=photos.keys), []
        sound, rows, notes = images.load(skip_broken=True, stream=True)
        labels = [photos.labels[row] for row in rows]
        return Samples(sound, labels, ids=[photos.keys[row] for row in rows]), notes

    def _require_unpacked(self, folder: Path, keys: Sequence[str]) -> None:
        """An archive that was not unpacked shows in a sample, and a million look-ups can take minutes."""
        for key in keys[:: 1 + len(keys) // _PROBED]:
            path = folder / key
            if not path.parent.is_dir():
                raise UsageError(
                    f"There is no {path}. Unpack every archive in {folder / Path(key).parts[0]}."
                )
            if not (self.skip_broken or path.is_file()):
                raise UsageError(f"There is no {path}. Unpack its archive again, or pass --skip-broken.")
