"""What the sources of a user's own image files share."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np
from attrs.validators import ge
from numpy.typing import NDArray

from nl_plugins.data.checksums import file_checksum
from nl_plugins.data.decoding import STRETCHED, Shape
from nl_plugins.data.images import Files, Images, common_shape, deep_levels, stored_framing
from nl_plugins.data.listing import IMAGE_SIZE_HELP, SKIP_BROKEN_HELP, Listing
from nl_plugins.data.messages import Place
from nl_plugins.data.whole_pictures import WholePictures
from nlcore import Data, DataSource, Framing, InputKind, Unlabelled, UsageError, option

_LARGEST_FRAMED = 2048


def for_the_backbone(
    source: DataSource, files: Files, rows: NDArray[np.int64]
) -> tuple[Shape, Framing] | None:
    """The size from which a pretrained backbone only has to crop, or the pictures' own if that is smaller."""
    if not source.spec_for:
        return None
    height, width, channels = common_shape(files, None, rows, _LARGEST_FRAMED)
    spec = source.spec_for((channels, height, width))
    if not (spec and spec.framing):
        return None
    wanted = [spec.framing.before_crop(side) for side in spec.shape[1:]]
    height, width = wanted if height >= wanted[0] and width >= wanted[1] else (height, width)
    return (height, width, channels), spec.framing


@attrs.define
class ImageSource(DataSource):
    image_size: int | None = option(None, IMAGE_SIZE_HELP, ge(1))
    skip_broken: bool = option(False, SKIP_BROKEN_HELP)
    stretch: bool = option(True, "Scale 16-bit and float images by the range that they use.", formerly=False)

    def _with_images(self, listing: Listing, files: Files, place: Place | None = None, **facts: Any) -> Data:
        trained, notes = np.flatnonzero(listing.splits == "train"), [*facts.pop("notes", ())]
        framed = for_the_backbone(self, files, trained)
        shape, framing = framed or (common_shape(files, self.image_size, trained), STRETCHED)
        if framed:
            facts["reading"] = {**facts.get("reading", {}), "framing": attrs.asdict(framing)}
        if levels := deep_levels(files, trained) if self.stretch else None:
            facts["reading"] = {**facts.get("reading", {}), "levels": levels}
            notes.append(
                f"In 16-bit and float images, {levels[0]:g} is read as black and {levels[1]:g} as white."
            )
        inputs, rows, skipped = Images(files, shape, place, levels=levels, framing=framing).load(
            self.skip_broken
        )
        if listing.checksums is None:
            listing = attrs.evolve(
                listing, checksums=[file_checksum(files[row]) for row in range(len(files))]
            )
        whole = partial(WholePictures, files, levels) if self.purpose == "audit" else None
        return listing.with_inputs(inputs, rows, whole, notes=notes + skipped, **facts)

    def _new_images(
        self, files: Files, ids: Sequence[str], shape: tuple[int, ...], place: Place | None = None
    ) -> Unlabelled:
        if (kind := InputKind.of(shape)).name != "images":
            raise UsageError(
                f"The model takes {kind.in_words(shape)}, but these are images. Give it a table."
            )
        channels, height, width = shape
        if channels not in (1, 3):
            raise UsageError(
                f"The model takes {channels} channels, which image files do not have. Give it an .npz."
            )
        levels, framing = (self.reading or {}).get("levels"), stored_framing(self.reading)
        images = Images(files, (height, width, channels), place, levels=levels, framing=framing)
        inputs, rows, notes = images.load(self.skip_broken)
        return Unlabelled(inputs, [ids[row] for row in rows], notes=notes)
