"""Image files as a reviewer should see them: uncropped, and at any size."""

from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from nl_plugins.data.decoding import BrokenImage, as_it_looks, opened
from nl_plugins.data.images import Files


@attrs.frozen(eq=False)
class WholePicture:
    files: Files
    index: int
    levels: Sequence[float] | None

    def within(self, side: int) -> Image.Image | None:
        """Decoded no larger than it takes to fill that side. None if the file has become unreadable."""
        try:
            with opened(self.files[self.index]) as image:
                shorter = side * min(image.size) // max(image.size)
                return as_it_looks(image, max(1, shorter), self.levels).convert("RGB")
        except BrokenImage:
            return None


@attrs.frozen(eq=False)
class WholePictures:
    """Serves as `Samples.captions`."""

    files: Files
    levels: Sequence[float] | None
    rows: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> WholePicture:
        return WholePicture(self.files, int(self.rows[index]), self.levels)
