"""A set of image files as uint8 arrays of one shape, in memory or as a stream."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import attrs
import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from PIL import Image

from nl_plugins.data.decoding import STRETCHED, BrokenImage, Shape, decode, is_deep, opened, orientation
from nlcore import Framing, UsageError

MEMORY_LIMIT = 2 * 2**30
"""Bytes. It is the same on every machine, so that a run and its resumption read alike."""
LARGEST_KEPT_SIDE = 512
USUAL_SIDE = 224
SURVEYED = 500

_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm", ".pbm",
    ".avif", ".heic", ".heif",
    ".jxl",  # it cannot be read, which must not go unsaid
)  # fmt: skip
_FILES_A_TASK = 32
_QUARTER_TURNS = (5, 6, 7, 8)


class Files(Protocol):
    """Image files, each as its path or its content."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Path | bytes: ...


def is_image(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def stored_framing(reading: Mapping[str, Any] | None) -> Framing:
    """How the pictures of a model with this `Data.reading` were brought to its shape."""
    return Framing(**reading["framing"]) if reading and "framing" in reading else STRETCHED


def _surveyed(rows: NDArray[np.int64]) -> list[int]:
    return list(rows[np.linspace(0, len(rows) - 1, min(len(rows), SURVEYED), dtype=int)].tolist())


def deep_levels(files: Files, rows: NDArray[np.int64]) -> tuple[float, float] | None:
    """The values of black and white in 16-bit and float images, if there are any. Cameras seldom use all bits."""
    ends, whole = [], True
    for index in _surveyed(rows):
        with suppress(BrokenImage), opened(files[index]) as image:
            if is_deep(image) and (finite := (pixels := np.asarray(image))[np.isfinite(pixels)]).size:
                ends += [float(finite.min()), float(finite.max())]
                whole &= image.mode != "F"
    if not ends:
        return None
    black, white = min(0, *ends), max(ends)
    if whole and not black:
        return 0, 2 ** max(8, int(white).bit_length()) - 1
    return (
        (0, 1) if not black and (white == 0 or 0.5 <= white <= 1) else (black, white if white > black else 0)
    )


def common_shape(
    files: Files, side: int | None, rows: NDArray[np.int64] | None = None, usual: int = USUAL_SIDE
) -> Shape:
    """The images' own size if they share one, else a square; judged from an even sample of `rows`.

    Images smaller than `side` are kept, since enlarging them a batch at a time takes less memory.
    """
    sizes, grey = [], True
    rows = np.arange(len(files)) if rows is None else rows
    for index in _surveyed(rows):
        try:
            with opened(files[index]) as image:
                sizes.append(image.size if orientation(image) in _QUARTER_TURNS else image.size[::-1])
                grey &= image.mode != "P" and Image.getmodebase(image.mode) == "L"
        except BrokenImage:
            continue  # `Images.load` names them all
    channels = 1 if grey else 3
    if len(set(sizes)) == 1 and max(sizes[0]) <= (side or LARGEST_KEPT_SIDE):
        return *sizes[0], channels
    side = side or min(usual, statistics.median_high([min(size) for size in sizes] or [1]))
    return side, side, channels


@attrs.frozen(eq=False)
class Images:
    """Decodes a file when it is asked for, so it serves as a stream."""

    files: Files
    shape: Shape
    place: Callable[[int], str] | None = None
    """Names the files that are given as content. It must pickle."""
    rows: NDArray[np.int64] | None = None
    """Which of the files, if not all."""
    levels: Sequence[float] | None = None
    framing: Framing = STRETCHED

    def __len__(self) -> int:
        return len(self.files if self.rows is None else self.rows)

    def __getitem__(self, index: int) -> NDArray[np.uint8]:
        index = index if self.rows is None else int(self.rows[index])
        try:
            return decode(self.files[index], self.shape, self.levels, self.framing)
        except BrokenImage as error:
            raise UsageError(
                f"Cannot read {self._fault(index, error)}. Replace it, or start anew with --skip-broken."
            ) from None

    def part(self, rows: NDArray[np.int64]) -> "Images":
        return attrs.evolve(self, rows=rows if self.rows is None else self.rows[rows])

    def load(
        self, skip_broken: bool, *, stream: bool = False
    ) -> "tuple[NDArray[np.uint8] | Images, NDArray[np.int64], list[str]]":
        """One array if that fits in memory, and else a stream; which files they are; and a note on the rest."""
        fits = not stream and len(self) * np.prod(self.shape) <= MEMORY_LIMIT
        pixels = np.empty((len(self) if fits else 0, *self.shape), np.uint8)

        def read(start: int) -> dict[int, str]:
            faults = {}
            for index in range(start, min(start + _FILES_A_TASK, len(self))):
                try:
                    if fits:
                        pixels[index] = decode(self.files[index], self.shape, self.levels, self.framing)
                    else:  # only decoding shows a file that is cut short
                        decode(self.files[index], (1, 1, self.shape[2]))
                except BrokenImage as error:
                    faults[index] = self._fault(index, error)
            return faults

        with ThreadPoolExecutor(min(8, cpu_count())) as pool:
            faults = {
                k: v for found in pool.map(read, range(0, len(self), _FILES_A_TASK)) for k, v in found.items()
            }
        rows = np.setdiff1d(np.arange(len(self)), list(faults))
        if not faults:
            return pixels if fits else self, rows, []
        named = f"{len(faults):,} image{'s' if len(faults) > 1 else ''}:" + "".join(
            f"\n  {fault}" for fault in faults.values()
        )
        if not (skip_broken and len(rows)):
            raise UsageError(
                f"Cannot read {named}\nReplace or remove each{', or pass --skip-broken' if len(rows) else ''}."
            )
        return pixels[rows] if fits else self.part(rows), rows, [f"Skipped as broken, {named}"]

    def _fault(self, index: int, error: BrokenImage) -> str:
        file = self.files[index]
        name = file if isinstance(file, Path) else self.place(index) if self.place else f"row {index}"
        return f"{name} ({error})"
