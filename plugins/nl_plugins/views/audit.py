"""An audit's report: the suspects as a gallery, in which a reviewer decides on each."""

import base64
import hashlib
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from nl_plugins.views.page import as_json, heat_map, known, page, percent, settings
from nlcore import Audit, Data, Samples

MOST_LISTED = 50_000
_PAGE_BYTES = 18_000_000
_DOUBTFUL, _MOST_DOUBTFUL, _FEWEST_LISTED = 0.1, 2000, 50
_LONGEST_TEXT, _MOST_ANSWERS = 2000, 30
_SIDES = (160, 112, 80, 56, 40, 32, 24, 16)


def audit_page(
    record: Mapping[str, Any], audit: Audit, audited: Data, given: Tensor, suggested: Tensor
) -> str:
    """It lists the flagged samples, then the next most doubtful, and then the least sure of those without a label."""
    samples, flagged, p_wrong = audited.train, record["flagged"], torch.from_numpy(audit.p_wrong)
    doubtful = min(int((p_wrong > _DOUBTFUL).sum()), flagged + _MOST_DOUBTFUL)
    ranking, confidence = torch.from_numpy(audit.ranking), torch.as_tensor(audit.confidence)
    unlabelled = confidence.argsort(stable=True)
    rows = ranking[given[ranking] >= 0][: min(max(doubtful, _FEWEST_LISTED), MOST_LISTED)]
    rows = torch.cat([rows, unlabelled[given[unlabelled] < 0][:_MOST_DOUBTFUL]])
    ids = [audit.ids[row] for row in rows.tolist()]
    listed = {"ids": ids, "given": given[rows].tolist(), "suggested": suggested[rows].tolist()}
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
        "transition": heat_map(torch.from_numpy(audit.transition)),
        "flagged": flagged,
        "frozen": record["frozen"],
        **listed,
        "wrong": p_wrong[rows].round(decimals=3).tolist(),
        "sure": confidence[rows].round(decimals=3).tolist(),
        "key": hashlib.sha256(as_json([audit.record["data"], *listed.values()]).encode()).hexdigest(),
        **_answers(audit, audited, rows),
    }
    room = _PAGE_BYTES - len(as_json(data))
    first = samples.kind.shown(samples.read(rows[:1])[0])
    data["pictures"] = (
        _pictures(samples, rows, room, max(first.size)) if isinstance(first, Image.Image) else []
    )
    data["texts"] = _texts(samples, rows, room) if samples.captions or isinstance(first, str) else []
    return page("audit", data)


def _answers(audit: Audit, audited: Data, rows: Tensor) -> dict[str, Any]:
    """The annotators, and each listed sample's answers as pairs of an annotator and a class."""
    if not ((answers := audited.answers) and audit.annotators):
        return {"annotators": [], "answers": []}
    places = {name: place for place, name in enumerate(audit.annotators["annotator"])}
    found: dict[int, list[tuple[int, int]]] = {row: [] for row in rows.tolist()}
    shown = torch.isin(answers.rows, rows)
    columns = (each[shown].tolist() for each in (answers.rows, answers.annotators, answers.labels))
    for row, annotator, label in zip(*columns, strict=True):
        found[row].append((places[answers.names[annotator]], label))
    table = zip(*(column.tolist() for column in audit.annotators.values()), strict=True)
    return {"annotators": [*table], "answers": [sorted(each)[:_MOST_ANSWERS] for each in found.values()]}


def _texts(samples: Samples, rows: Tensor, room: int) -> list[str]:
    """As long as the room that is left allows. The first suspects get more."""
    texts: list[str] = []
    for row in rows.tolist():
        whole = (
            samples.captions[row]
            if samples.captions
            else samples.kind.shown(samples.read(torch.tensor([row]))[0])
        )
        share = room // (len(rows) - len(texts)) * (3 if len(texts) < len(rows) / 10 else 1)
        text = str(whole)[:_LONGEST_TEXT]
        text = text[: max(0, len(text) * share // len(as_json(text)))]
        texts.append(text if text == whole else f"{text}…")
        room -= len(as_json(texts[-1]))
    return texts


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
