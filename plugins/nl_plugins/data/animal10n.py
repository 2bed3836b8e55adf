import re
from pathlib import Path

import attrs

from nl_plugins.data.images import Images
from nl_plugins.data.listing import SKIP_BROKEN_HELP
from nl_plugins.data.photo_lists import own_copy
from nlcore import Data, DataSource, Samples, UsageError, option

_CLASSES = (
    "cat",
    "lynx",
    "wolf",
    "coyote",
    "cheetah",
    "jaguar",
    "chimpanzee",
    "orangutan",
    "hamster",
    "guinea pig",
)
_SHAPE = (64, 64, 3)


@attrs.define
class Animal10N(DataSource):
    """55,000 pictures of 64 x 64 in five pairs of look-alike animals, with about 8% of people's own mistakes.

    It reads the raw images, whose names start with their class's number. The classes are named in the authors'
    order; some users report that cheetah and jaguar are the other way round.
    """

    paper = "Song, Kim and Lee, ICML 2019"

    data_dir: Path | None = option(None, "The folder that holds `training` and `testing`.")
    skip_broken: bool = option(False, SKIP_BROKEN_HELP)

    def load(self) -> Data:
        folder = own_copy(self.data_dir, "Animal-10N", "dm.kaist.ac.kr/datasets/animal-10n")
        pairs = {index: index ^ 1 for index in range(len(_CLASSES))}
        train, train_notes = _split(folder / "training", self.skip_broken)
        test, test_notes = _split(folder / "testing", self.skip_broken)
        return Data(
            train, _CLASSES, test=test, confusions=pairs, folder=folder, notes=train_notes + test_notes
        )


def _split(folder: Path, skip_broken: bool) -> tuple[Samples, list[str]]:
    if not (files := sorted(path for path in folder.glob("*") if re.match(r"\d_", path.name))):
        raise UsageError(
            f"There are no images such as 0_img_1.jpg in {folder}. Give the unpacked data's folder as --data-dir."
        )
    pixels, rows, notes = Images(files, _SHAPE).load(skip_broken)
    names = [files[row].name for row in rows]
    return Samples(
        pixels, [int(name[0]) for name in names], ids=[f"{folder.name}/{name}" for name in names]
    ), notes
