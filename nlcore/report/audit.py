"""An audit's report: the suspects as a gallery, in which a reviewer decides on each."""

import base64
import hashlib
import io

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from nlcore.auditing.findings import Audit
from nlcore.data import Samples
from nlcore.report.page import as_json, heat_map, known, page, percent, settings

MOST_LISTED = 50_000
_PAGE_BYTES = 18_000_000
_DOUBTFUL, _MOST_DOUBTFUL, _FEWEST_LISTED = 0.1, 2000, 50
_SIDES = (160, 112, 80, 56, 40, 32, 24, 16)


def audit_page(audit: Audit, samples: Samples) -> str:
    """It lists the flagged samples, and after them the next most doubtful."""
    flagged, record = int(audit.flagged.sum()), audit.record
    doubtful = min(int((audit.p_wrong > _DOUBTFUL).sum()), flagged + _MOST_DOUBTFUL)
    rows = audit.ranking[: min(max(doubtful, _FEWEST_LISTED), MOST_LISTED)]
    given, suggested = samples.labels.numpy()[rows].tolist(), audit._replacements[rows].tolist()
    ids = [audit.ids[row] for row in rows]
    figures = {
        "Flagged as likely wrong": f"{flagged:,}",
        "Samples": f"{len(audit.ids):,}",
        "Estimated share of wrong labels": percent(record["estimated_noise_rate"]),
        "Held-out predictions that agree with the labels": percent(record["held_out_accuracy"]),
    }
    parts = ("data", "probs", "backbone", "estimator", "utilizer", "strategy", "seed")
    data = {
        "classes": [str(name) for name in audit.classes],
        "figures": known(figures),
        "settings": known(settings(record, *parts)),
        "warnings": record["warnings"],
        "notes": record["notes"],
        "transition": heat_map(torch.from_numpy(audit.transition)),
        "flagged": flagged,
        "frozen": record["frozen"],
        "ids": ids,
        "given": given,
        "suggested": suggested,
        "wrong": audit.p_wrong[rows].round(3).tolist(),
        "key": hashlib.sha256(as_json([record["data"], ids, given, suggested]).encode()).hexdigest(),
    }
    room = _PAGE_BYTES - len(as_json(data))
    data["pictures"] = (
        _pictures(samples, torch.from_numpy(rows.copy()), room) if len(samples.shape) == 3 else []
    )
    return page("audit", data)


def _pictures(samples: Samples, rows: Tensor, room: int) -> list[str]:
    """As large as the room that is left allows. The first suspects, which people really look at, get more."""
    pictures: list[str] = []
    sides = [side for side in _SIDES if side < max(samples.shape[1:])]
    sides = sides if len(sides) == len(_SIDES) else [max(samples.shape[1:]), *sides]
    for chunk in rows.split(64):
        share = room / (len(rows) - len(pictures)) * (3 if len(pictures) < len(rows) / 10 else 1)
        images = [_shown(stored) for stored in samples.read(chunk)]
        while len(sides) > 1 and np.mean([len(_encoded(image, sides[0])) for image in images[:4]]) > share:
            sides.pop(0)
        for image in images:
            pictures.append(_encoded(image, sides[0]))
            if (room := room - len(pictures[-1]) - 3) < 0:
                return pictures[:-1]
    return pictures


def _shown(stored: Tensor) -> Image.Image:
    if stored.is_floating_point():
        stored = (255 * (stored - stored.min()) / (stored.max() - stored.min()).clamp_min(1e-12)).byte()
    return Image.fromarray((stored[..., :3] if stored.shape[2] >= 3 else stored[..., 0]).contiguous().numpy())


def _encoded(image: Image.Image, side: int) -> str:
    small, content = image.copy(), io.BytesIO()
    small.thumbnail((side, side))
    small.save(content, "WEBP", quality=80 if side <= 32 and small.size == image.size else 60, method=2)
    return base64.b64encode(content.getvalue()).decode()
