from collections.abc import Sequence
from pathlib import Path

import attrs

from nl_plugins.data.photo_lists import PhotoList, PhotoListSource, lines_in, own_copy
from nlcore import Labels, option


@attrs.define
class Food101N(PhotoListSource):
    """310,009 photos of 101 dishes, labelled by the web search that found them, and Food-101's 25,250 test photos.

    Its verified labels are not read.
    """

    paper = "Lee, He, Zhang and Yang, CVPR 2018"

    data_dir: Path | None = option(None, "The folder that holds `Food-101N_release` and `food-101`.")

    def _lists(self) -> tuple[Path, Sequence[str], PhotoList, PhotoList]:
        folder = own_copy(self.data_dir, "Food-101N", "kuanghuei.github.io/Food-101N")
        trained = lines_in(folder, "Food-101N_release/meta/imagelist.tsv")[1:]
        tested = [f"{key}.jpg" for key in lines_in(folder, "food-101/meta/test.txt")]
        classes = _labels(trained).classes()

        def photos(part: str, keys: list[str]) -> PhotoList:
            labels = _labels(keys).positions(classes).tolist()
            return PhotoList([f"{part}/images/{key}" for key in keys], labels)

        return folder, classes, photos("Food-101N_release", trained), photos("food-101", tested)


def _labels(keys: list[str]) -> Labels:
    return Labels([key.partition("/")[0] for key in keys], keys.__getitem__)
