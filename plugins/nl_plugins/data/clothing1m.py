from collections.abc import Sequence
from pathlib import Path

import attrs

from nl_plugins.data.photo_lists import (
    UNPACK_AGAIN,
    PhotoList,
    PhotoListSource,
    labels_in,
    lines_in,
    own_copy,
)
from nlcore import UsageError, option


@attrs.define
class Clothing1M(PhotoListSource):
    """A million shop photos in 14 classes, labelled from the text around them, and 10,526 clean test photos.

    Its authors give it out on request, so it is never downloaded. The clean training and validation lists are
    not read: validation is held out of the noisy labels, as for any other data.
    """

    paper = "Xiao et al., CVPR 2015"

    data_dir: Path | None = option(None, "The folder that holds `images` and the annotation files.")

    def _lists(self) -> tuple[Path, Sequence[str], PhotoList, PhotoList]:
        folder = own_copy(self.data_dir, "Clothing1M", "github.com/Cysu/noisy_label")
        classes = lines_in(folder, *_places("category_names_eng.txt"))
        train = self._split(folder, "noisy_train_key_list.txt", "noisy_label_kv.txt")
        test = self._split(folder, "clean_test_key_list.txt", "clean_label_kv.txt")
        return folder, classes, train, test

    def _split(self, folder: Path, key_list: str, label_list: str) -> PhotoList:
        keys, labels = lines_in(folder, *_places(key_list)), labels_in(folder, *_places(label_list))
        if unlabelled := next((key for key in keys if key not in labels), None):
            raise UsageError(f"{key_list} lists {unlabelled}, which {label_list} lacks. {UNPACK_AGAIN}")
        return PhotoList(keys, [labels[key] for key in keys])


def _places(name: str) -> tuple[str, str]:
    return name, f"annotations/{name}"
