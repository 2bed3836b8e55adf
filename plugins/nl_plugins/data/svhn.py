from pathlib import Path

import attrs
from scipy.io import loadmat

from nl_plugins.data.confusions import DIGITS
from nl_plugins.data.messages import reading
from nl_plugins.data.published import FETCH_AGAIN, Published
from nlcore import Data, Samples


@attrs.define
class Svhn(Published):
    """73,257 training and 26,032 test digits cut from photos of house numbers, without the `extra` set."""

    paper = "Netzer et al., 2011"

    def load(self) -> Data:
        train, test = self._split("train"), self._split("test")
        return Data(train, range(10), test=test, confusions=DIGITS, folder=self.folder)

    def _split(self, split: str) -> Samples:
        path = self._file(split)
        with reading(path, "SVHN's cropped digits", FETCH_AGAIN):
            arrays = loadmat(path)
            digits = arrays["y"].ravel().astype(int) % 10  # the files call zero 10
            return Samples(arrays["X"].transpose(3, 0, 1, 2), digits)

    def _file(self, split: str) -> Path:
        if path := self.find(f"{split}_32x32.mat"):
            return path
        from torchvision.datasets import SVHN

        url, name, md5 = SVHN.split_list[split]
        return self.fetch(name, [url], md5)
