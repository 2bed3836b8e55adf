"""What the sources of a user's own image files share."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from attrs.validators import ge

from nl_plugins.data.images import Files, Images, common_shape, deep_levels
from nl_plugins.data.listing import IMAGE_SIZE_HELP, SKIP_BROKEN_HELP, Listing
from nl_plugins.data.messages import Place
from nlcore import Data, DataSource, InputKind, Unlabelled, UsageError, option


@attrs.define
class ImageSource(DataSource):
    image_size: int | None = option(None, IMAGE_SIZE_HELP, ge(1))
    skip_broken: bool = option(False, SKIP_BROKEN_HELP)
    stretch: bool = option(True, "Scale 16-bit and float images by the range that they use.", formerly=False)

    def _with_images(self, listing: Listing, files: Files, place: Place | None = None, **facts: Any) -> Data:
        trained = np.flatnonzero(listing.splits == "train")
        shape, notes = common_shape(files, self.image_size, trained), [*facts.pop("notes", ())]
        if levels := deep_levels(files, trained) if self.stretch else None:
            facts["reading"] = {**facts.get("reading", {}), "levels": levels}
            notes.append(
                f"In 16-bit and float images, {levels[0]:g} is read as black and {levels[1]:g} as white."
            )
        inputs, rows, skipped = Images(files, shape, place, levels=levels).load(self.skip_broken)
        return listing.with_inputs(inputs, rows, notes=notes + skipped, **facts)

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
        images = Images(files, (height, width, channels), place, levels=(self.reading or {}).get("levels"))
        inputs, rows, notes = images.load(self.skip_broken)
        return Unlabelled(inputs, [ids[row] for row in rows], notes=notes)
