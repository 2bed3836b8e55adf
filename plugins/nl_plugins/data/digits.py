import attrs
import numpy as np
from sklearn.datasets import load_digits

from nl_plugins.data.confusions import DIGITS
from nlcore import Data, DataSource, Samples


@attrs.define
class Digits(DataSource):
    """The handwritten digits that ship in scikit-learn. Every fifth is a test sample."""

    paper = "Alpaydin and Kaynak, 1998"

    def load(self) -> Data:
        digits = load_digits()
        images = (digits.images * 255 / 16).round().astype(np.uint8)
        held_out = np.arange(len(images)) % 5 == 4
        train, test = (Samples(images[rows], digits.target[rows]) for rows in (~held_out, held_out))
        return Data(train, digits.target_names, test=test, confusions=DIGITS)
