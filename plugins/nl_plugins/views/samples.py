"""Samples as a page holds them: as large as its room allows. The first, which people look at, get more."""

import base64
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image

from nl_plugins.views.page import as_json
from nlcore import Data

_LONGEST_TEXT = 2000
_SIDES = (224, 160, 112, 80, 56, 40, 32, 24, 16)


def _shown(data: Data, row: int) -> Any:
    """The test samples' rows follow the others'."""
    samples, row = (
        (data.test, row - len(data.train)) if data.test and row >= len(data.train) else (data.train, row)
    )
    return (
        samples.captions[row]
        if samples.captions
        else samples.kind.shown(samples.read(torch.tensor([row]))[0])
    )


def _share(room: int, done: int, count: int) -> int:
    return room // (count - done) * (3 if done < count / 10 and count > 10 else 1)


def samples_for_page(data: Data, rows: list[int], room: int) -> dict[str, list[str]]:
    first = _shown(data, rows[0]) if rows else None
    return {
        "pictures": [*_pictures(data, rows, room, max(first.size))] if isinstance(first, Image.Image) else [],
        "texts": [*_texts(data, rows, room)] if isinstance(first, str) else [],
    }


def _texts(data: Data, rows: list[int], room: int) -> Iterator[str]:
    for done, row in enumerate(rows):
        text = (whole := str(_shown(data, row)))[:_LONGEST_TEXT]
        text = text[: max(0, len(text) * _share(room, done, len(rows)) // len(as_json(text)))]
        room -= len(as_json(text))
        yield text if text == whole else f"{text}…"


def _pictures(data: Data, rows: list[int], room: int, own_side: int) -> Iterator[str]:
    sides = [side for side in _SIDES if side < own_side]
    sides = sides if len(sides) == len(_SIDES) else [own_side, *sides]
    for done in range(0, len(rows), 64):
        images, share = [_shown(data, row) for row in rows[done : done + 64]], _share(room, done, len(rows))
        while len(sides) > 1 and np.mean([len(_encoded(image, sides[0])) for image in images[:4]]) > share:
            sides.pop(0)
        for image in images:
            if (room := room - len(picture := _encoded(image, sides[0])) - 3) < 0:
                return
            yield picture


def _encoded(image: Image.Image, side: int) -> str:
    small, content = image.copy(), io.BytesIO()
    small.thumbnail((side, side))
    small.save(content, "WEBP", quality=80 if side <= 32 and small.size == image.size else 60, method=2)
    return base64.b64encode(content.getvalue()).decode()
