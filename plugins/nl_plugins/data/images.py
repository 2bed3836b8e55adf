"""Image files to uint8 arrays of one shape, as the pictures look."""

import io
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import attrs
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from nl_plugins.data.messages import listed
from nlcore import UsageError

MEMORY_LIMIT = 2 * 2**30
"""Bytes a split. It is the same on every machine, so that a run and its resumption read alike."""
LARGEST_KEPT_SIDE = 512
USUAL_SIDE = 224
SURVEYED = 500

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
_FAULTS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)
_QUARTER_TURNS = (5, 6, 7, 8)

Shape = tuple[int, int, int]
"""Height, width and channels."""


class Files(Protocol):
    """Image files, each as its path or its content."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Path | bytes: ...


def _open(file: Path | bytes) -> Image.Image:
    return Image.open(io.BytesIO(file) if isinstance(file, bytes) else file, formats=_FORMATS)


def decode(file: Path | bytes, shape: Shape) -> NDArray[np.uint8]:
    """Upright, on white where it is transparent, and stretched to the shape."""
    height, width, channels = shape
    with _open(file) as image:
        image.draft(None, (2 * max(height, width),) * 2)  # a large JPEG decodes faster at a smaller scale
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
            white = 1 if image.mode == "F" else 65535
            levels = np.nan_to_num(np.asarray(image) / white).clip(0, 1)
            image = Image.fromarray((levels * 255).round().astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("L" if channels == 1 else "RGB")
        return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC)).reshape(shape)


def common_shape(files: Files, side: int | None) -> Shape:
    """The images' own size if they share one, else a square; judged from an even sample.

    Images smaller than `side` are kept, since enlarging them a batch at a time takes less memory.
    """
    sizes, grey = [], True
    for index in np.linspace(0, len(files) - 1, min(len(files), SURVEYED), dtype=int).tolist():
        try:
            with _open(files[index]) as image:
                # Pillow gives a TIFF's size as it is shown, and any other's as it is stored.
                turned = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation)
                sizes.append(image.size if turned in _QUARTER_TURNS else image.size[::-1])
                grey &= image.mode != "P" and Image.getmodebase(image.mode) == "L"
        except _FAULTS:
            continue  # `Images.load` names them all
    channels = 1 if grey else 3
    if len(set(sizes)) == 1 and max(sizes[0]) <= (side or LARGEST_KEPT_SIDE):
        return *sizes[0], channels
    side = side or min(USUAL_SIDE, statistics.median_high([min(size) for size in sizes] or [1]))
    return side, side, channels


@attrs.frozen(eq=False)
class Images:
    """Decodes a file when it is asked for, so it serves as a stream."""

    files: Files
    shape: Shape
    place: Callable[[int], str] | None = None
    """Names the files that are given as content. It must pickle."""

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> NDArray[np.uint8]:
        try:
            return decode(self.files[index], self.shape)
        except _FAULTS as error:
            raise self._unreadable({index: error}) from None

    def load(self) -> "NDArray[np.uint8] | Images":
        """All as one array if that fits in memory. Else the stream, once every header has been checked."""
        fits = len(self) * np.prod(self.shape) <= MEMORY_LIMIT
        pixels = np.empty((len(self) if fits else 0, *self.shape), np.uint8)
        faults: dict[int, Exception] = {}
        for index in range(len(self)):
            try:
                if fits:
                    pixels[index] = decode(self.files[index], self.shape)
                else:
                    _open(self.files[index]).close()
            except _FAULTS as error:
                faults[index] = error.with_traceback(None)
        if faults:
            raise self._unreadable(faults)
        return pixels if fits else self

    def _unreadable(self, faults: dict[int, Exception]) -> UsageError:
        names = [f"{self._name(index)} ({_reason(error)})" for index, error in faults.items()]
        count = "1 image" if len(names) == 1 else f"{len(names):,} images"
        return UsageError(f"Cannot read {count}: {listed(names)}. Replace or remove each.")

    def _name(self, index: int) -> str:
        file = self.files[index]
        if isinstance(file, Path):
            return str(file)
        return self.place(index) if self.place else f"row {index}"


def _reason(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return f"not one of {'/'.join(_FORMATS)}"
    if isinstance(error, Image.DecompressionBombError):
        return "too many pixels"
    return getattr(error, "strerror", None) or str(error).rstrip(".")
