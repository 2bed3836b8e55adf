"""What a page shows of a sample: its whole picture or text, as large as the room for it allows."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from nl_plugins.data.whole_pictures import WholePicture
from nl_plugins.views.page import as_json
from nlcore import Data, Samples

_LONGEST_TEXT = 100_000
_SIDES = (320, 224, 160, 112, 80, 56, 40, 32, 24, 16)
_PROBED = 4  # pictures, whose sizes stand for the others'
LARGEST_SIDE = 1600


def _located(data: Data, row: int) -> tuple[Samples, int]:
    """The test samples' rows follow the others'."""
    return (data.test, row - len(data.train)) if data.test and row >= len(data.train) else (data.train, row)


def shown(data: Data, row: int, side: int = _SIDES[0]) -> Image.Image | str | None:
    samples, row = _located(data, row)
    whole = (
        samples.captions[row]
        if samples.captions
        else samples.kind.shown(samples.read(torch.tensor([row]))[0])
    )
    if isinstance(whole, WholePicture):
        whole = whole.within(side) or samples.kind.shown(samples.read(torch.tensor([row]))[0])
    if isinstance(whole, Image.Image):
        whole.thumbnail((side, side))
    return whole


def are_equal(data: Data, first: int, second: int) -> bool:
    one, other = (
        samples.read(torch.tensor([row])) for samples, row in (_located(data, first), _located(data, second))
    )
    if not one.equal(other):
        return False
    # A table's columns that are no inputs may still differ.
    return not isinstance(text := shown(data, first, _SIDES[-1]), str) or text == shown(data, second)


def contents(data: Data, rows: Sequence[int], room: int) -> dict[str, list[Any]]:
    """Columns for these rows, in about that many bytes. `small` marks those of which there is more to see."""
    first = shown(data, rows[0]) if rows else None
    if isinstance(first, Image.Image):
        return _pictures(data, rows, room)
    return _texts(data, rows, room) if isinstance(first, str) else {}


def _texts(data: Data, rows: Sequence[int], room: int) -> dict[str, list[Any]]:
    """The longest are cut to one length, so that the others stay whole."""
    by_row = {
        row: str(shown(data, row))[: _LONGEST_TEXT + 1] for row in sorted(rows)
    }  # a table reads fastest so
    lengths = np.array([len(text) for text in by_row.values()])
    room = room * int(lengths.sum()) // sum(len(as_json(text)) for text in by_row.values())
    longest = _LONGEST_TEXT
    while longest > 1 and lengths.clip(max=longest).sum() > max(room, len(rows)) and lengths.max() > 1:
        longest = longest * 4 // 5
    texts = [by_row[row] for row in rows]
    return {
        "text": [text if len(text) <= longest else f"{text[:longest]}…" for text in texts],
        "small": [int(len(text) > longest) for text in texts],
    }


def _pictures(data: Data, rows: Sequence[int], room: int) -> dict[str, list[Any]]:
    probed: list[Any] = [shown(data, row) for row in rows[:_PROBED]]
    side = next(
        (
            side
            for side in _SIDES
            if np.mean([len(_encoded(each, side)) for each in probed]) * len(rows) <= room
        ),
        _SIDES[-1],
    )
    pictures, is_small = list[str | None](), int(side < max(max(each.size) for each in probed))
    for row in rows:
        picture: Any = shown(data, row, side) if room > 0 else None
        pictures.append(picture and _encoded(picture, side))
        room -= len(pictures[-1] or "") * 9 // 10  # the probed ones may be a little smaller than the rest
    return {"picture": pictures, "small": [1 if each is None else is_small for each in pictures]}


def _encoded(image: Image.Image, side: int) -> str:
    small, content = image.copy(), io.BytesIO()
    small.thumbnail((side, side))
    small.save(content, "WEBP", quality=80 if max(small.size) <= 64 else 60, method=0)
    return base64.b64encode(content.getvalue()).decode()


def large_picture(data: Data, row: int) -> bytes | None:
    """As JPEG, if it is larger than the pictures that the page itself holds."""
    image = shown(data, row, LARGEST_SIDE)
    if not isinstance(image, Image.Image) or max(image.size) <= _SIDES[0]:
        return None
    image.save(content := io.BytesIO(), "JPEG", quality=85)
    return content.getvalue()
