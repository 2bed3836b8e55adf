"""One image file to a uint8 array, as the picture looks. `views/onnx_pictures.py` tells users the same steps."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from nl_plugins.data.image_metadata import split_metadata
from nlcore import Framing

STRETCHED = Framing(stretch=True)
WHITE_OF_INTEGERS = 65535

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "HEIF")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""By EXIF orientation."""

Shape = tuple[int, int, int]
"""Height, width and channels."""


class BrokenImage(Exception):
    """A file that cannot be decoded. The message is the reason."""


@cache
def _formats() -> list[str]:
    if find_spec("pillow_heif"):
        import_module("pillow_heif").register_heif_opener()
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


@contextmanager
def opened(file: Path | bytes) -> Iterator[Image.Image]:
    """Pillow decodes lazily, so any failure inside the block is a `BrokenImage` too."""
    formats = _formats()
    try:
        with _open(file, formats) as image:
            yield image
    except Exception as error:  # on damaged bytes, the decoders raise errors of every type
        raise BrokenImage(_reason(error)) from error


def _open(file: Path | bytes, formats: list[str]) -> Image.Image:
    try:
        return Image.open(io.BytesIO(file) if isinstance(file, bytes) else file, formats=formats)
    except (UnidentifiedImageError, ValueError):
        picture, exif = split_metadata(file if isinstance(file, bytes) else file.read_bytes())
    image = Image.open(io.BytesIO(picture), formats=formats)
    image.info["exif"] = exif
    return image


def _reason(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return f"not one of {'/'.join(_formats())}, or its header is damaged" + (
            "" if "HEIF" in _formats() else "; for HEIC, pip install pillow-heif"
        )
    if isinstance(error, Image.DecompressionBombError):
        return f"more than {2 * (Image.MAX_IMAGE_PIXELS or 0) / 1e6:.0f} million pixels"
    if isinstance(error, OSError):
        return error.strerror or str(error).rstrip(".")
    return f"its decoder failed with {error!r}"


def orientation(image: Image.Image) -> int:
    """The EXIF orientation that is still to be applied: 1, for upright, if there is none that can be read."""
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    try:
        value = image.getexif().get(ExifTags.Base.Orientation, 1)
        return int(value) if value in _TURNS else 1
    except Exception:  # damaged metadata says nothing about the pixels
        return 1


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def draft_side(shape: Shape) -> int:
    """A large JPEG decodes faster at a smaller scale. Both of its sides stay at least this long."""
    return 2 * max(shape[:2])


def as_it_looks(image: Image.Image, least_side: int, levels: Sequence[float] | None) -> Image.Image:
    """Upright, and on white where it is transparent. `levels` are as from `deep_levels`."""
    image.draft(None, (least_side,) * 2)
    image.load()
    # Not `ImageOps.exif_transpose`, which also writes the other tags back, and fails on a mistyped one.
    if (turn := _TURNS.get(orientation(image))) is not None:
        image = image.transpose(turn)
    if is_deep(image):  # Pillow would clip these at 255
        black, white = levels or (0, 1 if image.mode == "F" else WHITE_OF_INTEGERS)
        shares = np.nan_to_num((np.asarray(image, float) - black) / (white - black)).clip(0, 1)
        image = Image.fromarray((shares * 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def decode(
    file: Path | bytes, shape: Shape, levels: Sequence[float] | None = None, framing: Framing = STRETCHED
) -> NDArray[np.uint8]:
    """As it looks, and resized to the shape."""
    height, width, channels = shape
    with opened(file) as image:
        image = as_it_looks(image, draft_side(shape), levels).convert("L" if channels == 1 else "RGB")
        return np.asarray(_resized(image, width, height, framing)).reshape(shape)


def _resized(image: Image.Image, width: int, height: int, framing: Framing) -> Image.Image:
    """As a resize by the shorter side and a centre crop would give it, but without the work on what is cut off."""
    resampling = Image.Resampling[framing.interpolation.upper()]
    if framing.stretch:
        return image.resize((width, height), resampling)
    scale = max(width / image.width, height / image.height)
    across, down = (int(scale * side + 1e-6) for side in image.size)
    left, top = (across - width) // 2, (down - height) // 2
    box = (
        left * image.width / across,
        top * image.height / down,
        (left + width) * image.width / across,
        (top + height) * image.height / down,
    )
    return image.resize((width, height), resampling, box)
