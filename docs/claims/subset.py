"""Writes fashion-5000.npz: the first 5,000 training images of Fashion-MNIST, and its test images, at half size.

python subset.py FOLDER_OF_THE_OFFICIAL_FILES
"""

import sys
from pathlib import Path

import numpy as np

from nl_plugins.data.mnist import FashionMnist


def halved(images):
    return images.numpy().reshape(-1, 14, 2, 14, 2).mean((2, 4)).round().astype(np.uint8)


data = FashionMnist(data_dir=Path(sys.argv[1])).load()
np.savez(
    "fashion-5000.npz",
    x=halved(data.train.inputs[:5000]),
    y=data.train.labels[:5000],
    x_test=halved(data.test.inputs),
    y_test=data.test.labels,
)
