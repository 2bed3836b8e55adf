"""An audit's report: the suspects as a gallery, in which a reviewer decides on each."""

import base64
import hashlib
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from nl_plugins.views.page import as_json, heat_map, known, page, percent, settings
from nlcore import Data, Samples

MOST_LISTED = 50_000
_PAGE_BYTES = 18_000_000
_DOUBTFUL, _MOST_DOUBTFUL, _FEWEST_LISTED = 0.1, 2000, 50
_LONGEST_TEXT = 1000
_SIDES = (160, 112, 80, 56, 40, 32, 24, 16)


def audit_page(
    record: Mapping[str, Any],
    source: str,
    audited: Data,
    transition: Tensor,
    p_wrong: Tensor,
    ranking: Tensor,
    replacements: Tensor,
) -> str:
    """It lists the flagged samples, and after them the next most doubtful. The browser files decisions by `source`."""
    samples, flagged, names = audited.train, record["flagged"], audited.train.ids
    doubtful = min(int((p_wrong > _DOUBTFUL).sum()), flagged + _MOST_DOUBTFUL)
    rows = ranking[: min(max(doubtful, _FEWEST_LISTED), MOST_LISTED)]
    ids, given, suggested = (
        [names[row] if names else str(row) for row in rows.tolist()],
        samples.labels[rows].tolist(),
        replacements[rows].tolist(),
    )
    figures = {
        "Flagged as likely wrong": f"{flagged:,}",
        "Samples": f"{len(samples):,}",
        "Estimated share of wrong labels": percent(record["estimated_noise_rate"]),
        "Held-out predictions that agree with the labels": percent(record["held_out_accuracy"]),
    }
    parts = ("data", "probs", "backbone", "estimator", "utilizer", "strategy", "seed")
    data = {
        "classes": audited.classes,
        "figures": known(figures),
        "settings": known(settings(record, *parts)),
        "warnings": record["warnings"],
        "notes": record["notes"],
        "transition": heat_map(transition),
        "flagged": flagged,
        "frozen": record["frozen"],
        "ids": ids,
        "given": given,
        "suggested": suggested,
        "wrong": p_wrong[rows].round(decimals=3).tolist(),
        "key": hashlib.sha256(as_json([source, ids, given, suggested]).encode()).hexdigest(),
    }
    room = _PAGE_BYTES - len(as_json(data))
    first = samples.kind.shown(samples.read(rows[:1])[0])
    data["pictures"] = (
        _pictures(samples, rows, room, max(first.size)) if isinstance(first, Image.Image) else []
    )
    most = min(_LONGEST_TEXT, room // 6 // len(rows))  # JSON may take six bytes for a letter
    data["texts"] = (
        [str(samples.kind.shown(row))[:most] for row in samples.read(rows)] if isinstance(first, str) else []
    )
    return page("audit", data)


def _pictures(samples: Samples, rows: Tensor, room: int, own_side: int) -> list[str]:
    """As large as the room that is left allows. The first suspects, which people really look at, get more."""
    pictures: list[str] = []
    sides = [side for side in _SIDES if side < own_side]
    sides = sides if len(sides) == len(_SIDES) else [own_side, *sides]
    for chunk in rows.split(64):
        share = room / (len(rows) - len(pictures)) * (3 if len(pictures) < len(rows) / 10 else 1)
        images: list[Any] = [samples.kind.shown(stored) for stored in samples.read(chunk)]
        while len(sides) > 1 and np.mean([len(_encoded(image, sides[0])) for image in images[:4]]) > share:
            sides.pop(0)
        for image in images:
            pictures.append(_encoded(image, sides[0]))
            if (room := room - len(pictures[-1]) - 3) < 0:
                return pictures[:-1]
    return pictures


def _encoded(image: Image.Image, side: int) -> str:
    small, content = image.copy(), io.BytesIO()
    small.thumbnail((side, side))
    small.save(content, "WEBP", quality=80 if side <= 32 and small.size == image.size else 60, method=2)
    return base64.b64encode(content.getvalue()).decode()
