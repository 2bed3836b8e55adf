from pathlib import Path

import attrs
from attrs.validators import ge

from nl_plugins.data.photo_lists import lines_in, own_copy, streamed
from nlcore import Data, DataSource, Labels, Samples, option


@attrs.define
class Food101N(DataSource):
    """310,009 photos of 101 dishes, labelled by the web search that found them, and Food-101's 25,250 test photos.

    Its verified labels are not read.
    """

    paper = "Lee, He, Zhang and Yang, CVPR 2018"

    data_dir: Path | None = option(None, "The folder that holds `Food-101N_release` and `food-101`.")
    image_size: int = option(224, "The side that the photos are read at.", ge(1))

    def load(self) -> Data:
        folder = own_copy(self.data_dir, "Food-101N", "kuanghuei.github.io/Food-101N")
        trained = lines_in(folder, "Food-101N_release/meta/imagelist.tsv")[1:]
        tested = [f"{key}.jpg" for key in lines_in(folder, "food-101/meta/test.txt")]
        classes = _labels(trained).classes()

        def samples(part: str, keys: list[str]) -> Samples:
            labels = _labels(keys).positions(classes).tolist()
            return streamed(folder, [f"{part}/images/{key}" for key in keys], labels, self.image_size)

        return Data(
            samples("Food-101N_release", trained), classes, test=samples("food-101", tested), folder=folder
        )


def _labels(keys: list[str]) -> Labels:
    return Labels([key.partition("/")[0] for key in keys], keys.__getitem__)
