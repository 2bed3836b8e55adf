import gzip
import struct
from pathlib import Path
from typing import ClassVar

import attrs
import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.confusions import DIGITS, GARMENTS
from nl_plugins.data.messages import reading
from nl_plugins.data.published import FETCH_AGAIN, Published
from nlcore import Data, Samples, UsageError

# The two sets name their files alike, so only the content tells them apart.
_FIRST_LABELS = {(5, 0, 4, 1, 9, 2, 1, 3, 1, 4): "MNIST", (9, 0, 0, 3, 0, 2, 7, 2, 5, 5): "FashionMNIST"}


def read_idx(path: Path, dimensions: int) -> NDArray[np.uint8]:
    with reading(path, "an IDX file", FETCH_AGAIN):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        magic, *shape = struct.unpack_from(f">{1 + dimensions}I", content)
        if magic != 0x800 + dimensions:
            raise ValueError("its header is wrong")
        return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)


@attrs.define
class Mnist(Published):
    """60,000 training and 10,000 test images of handwritten digits, grey and 28 x 28."""

    paper = "LeCun et al., 1998"
    torchvision_name: ClassVar[str] = "MNIST"
    classes: ClassVar[tuple[str, ...]] = tuple("0123456789")
    confusions: ClassVar[dict[int, int]] = DIGITS

    def load(self) -> Data:
        train = self._split("train")
        found = _FIRST_LABELS.get(tuple(train.labels[:10].tolist()), self.torchvision_name)
        if found != self.torchvision_name:
            raise UsageError(
                f"The files in {self.folder} are those of {found}, not {self.torchvision_name}. "
                "Change --data or --data-dir."
            )
        test = self._split("t10k")
        return Data(train, self.classes, test=test, confusions=self.confusions, folder=self.folder)

    def _split(self, prefix: str) -> Samples:
        images = read_idx(self._file(f"{prefix}-images-idx3-ubyte"), 3)
        return Samples(images, read_idx(self._file(f"{prefix}-labels-idx1-ubyte"), 1))

    def _file(self, name: str) -> Path:
        nested = f"{self.torchvision_name}/raw/{name}"
        if path := self.find(nested, f"{nested}.gz", name, f"{name}.gz"):
            return path
        from torchvision import datasets

        official = getattr(datasets, self.torchvision_name)
        urls = [f"{mirror}{name}.gz" for mirror in official.mirrors]
        return self.fetch(f"{nested}.gz", urls, dict(official.resources)[f"{name}.gz"])


@attrs.define
class FashionMnist(Mnist):
    """60,000 training and 10,000 test images of ten kinds of garment, grey and 28 x 28."""

    paper = "Xiao, Rasul and Vollgraf, 2017"
    torchvision_name = "FashionMNIST"
    classes = (
        "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
    )  # fmt: skip
    confusions = GARMENTS
