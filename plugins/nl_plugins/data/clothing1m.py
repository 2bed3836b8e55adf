from collections.abc import Sequence
from pathlib import Path

import attrs
from attrs.validators import ge

from nl_plugins.data.images import Images
from nl_plugins.data.messages import reading
from nlcore import Data, DataSource, Samples, UsageError, option

_PROBED = 1000
_UNPACK_AGAIN = "Unpack the annotations again."


@attrs.define
class Clothing1M(DataSource):
    """A million shop photos in 14 classes, labelled from the text around them, and 10,526 clean test photos.

    Its authors give it out on request, so it is never downloaded. The clean training and validation lists are
    not read: validation is held out of the noisy labels, as for any other data.
    """

    paper = "Xiao et al., CVPR 2015"

    data_dir: Path | None = option(None, "The folder that holds `images` and the annotation files.")
    image_size: int = option(224, "The side that the photos are read at.", ge(1))

    def load(self) -> Data:
        if self.data_dir is None:
            raise UsageError(
                "Clothing1M cannot be downloaded. Ask its authors for a copy (github.com/Cysu/noisy_label), "
                "unpack it, and give its folder as --data-dir."
            )
        classes = _lines(self.data_dir, "category_names_eng.txt")
        train = self._split(self.data_dir, "noisy_train_key_list.txt", "noisy_label_kv.txt")
        test = self._split(self.data_dir, "clean_test_key_list.txt", "clean_label_kv.txt")
        return Data(train, classes, test=test, folder=self.data_dir)

    def _split(self, folder: Path, key_list: str, label_list: str) -> Samples:
        keys = _lines(folder, key_list)
        with reading(folder / label_list, "lines of a path and a class number", _UNPACK_AGAIN):
            labels = {key: int(label) for key, label in map(str.split, _lines(folder, label_list))}
        if unlabelled := next((key for key in keys if key not in labels), None):
            raise UsageError(f"{key_list} lists {unlabelled}, which {label_list} lacks. {_UNPACK_AGAIN}")
        # An archive that was not unpacked shows in a sample, and a million look-ups can take minutes.
        for key in keys[:: 1 + len(keys) // _PROBED]:
            if not (folder / key).is_file():
                raise UsageError(f"There is no {folder / key}. Unpack every archive in {folder / 'images'}.")
        images = Images(_Photos(folder, keys), (self.image_size, self.image_size, 3))
        return Samples(images, [labels[key] for key in keys], ids=keys)


@attrs.frozen
class _Photos:
    folder: Path
    keys: Sequence[str]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> Path:
        return self.folder / self.keys[index]


def _lines(folder: Path, name: str) -> list[str]:
    path = next((path for path in (folder / name, folder / "annotations" / name) if path.is_file()), None)
    if path is None:
        raise UsageError(
            f"There is no {name} in {folder} or its annotations folder. "
            "Give the folder that Clothing1M was unpacked to as --data-dir."
        )
    with reading(path, "text", _UNPACK_AGAIN):
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    if not lines:
        raise UsageError(f"{path} is empty. {_UNPACK_AGAIN}")
    return lines
