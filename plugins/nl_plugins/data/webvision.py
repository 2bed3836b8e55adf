from collections.abc import Sequence
from pathlib import Path

import attrs
from attrs.validators import ge, le

from nl_plugins.data.photo_lists import PhotoList, PhotoListSource, labels_in, lines_in, own_copy
from nlcore import option


@attrs.define
class MiniWebVision(PhotoListSource):
    """The first 50 classes of WebVision 1.0's Google images. Its clean validation set is the test split.

    Papers also test on ImageNet's validation images of these classes, which `nl predict` can classify: a class
    goes by its WordNet id.
    """

    paper = "Li, Wang, Li, Agustsson and Van Gool, 2017"

    data_dir: Path | None = option(None, "The folder that holds `info`, `google` and `val_images_256`.")
    classes: int = option(50, "How many of the first classes.", ge(2), le(1000))

    def _lists(self) -> tuple[Path, Sequence[str], PhotoList, PhotoList]:
        folder = own_copy(self.data_dir, "WebVision", "data.vision.ee.ethz.ch/cvl/webvision")
        names = [line.split()[0] for line in lines_in(folder, "info/synsets.txt")][: self.classes]

        def photos(listing: str, start: str) -> PhotoList:
            labels = {
                start + key: label
                for key, label in labels_in(folder, listing).items()
                if label < self.classes
            }
            return PhotoList([*labels], [*labels.values()])

        train = photos("info/train_filelist_google.txt", "")
        test = photos("info/val_filelist.txt", "val_images_256/")
        return folder, names, train, test
