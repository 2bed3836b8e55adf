"""An audit's page, on which a reviewer decides on samples, and the folder beside it that has all the others."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import torch
from PIL import Image

from nl_plugins.views.page import as_json, heat_map, interval, known, page, percent, settings
from nl_plugins.views.review_lists import MOST_OF_A_LIST, RANDOM_ON_PAGE, Review
from nl_plugins.views.samples import are_equal, contents, large_picture, shown

FOLDER = "report-samples"
MOST_IN_FOLDER = 100_000
_PAGE_BYTES, _FOLDER_BYTES = 8_000_000, 400_000_000
_CHUNK_OF_PICTURES, _CHUNK = 50, 1000
_NEIGHBOURS_SHOWN = 4
_SCRIPTS = ("heat", "samples", "decisions", "pairs", "cards", "menu", "lists", "input")


def audit_files(**facts: Any) -> Iterator[tuple[str, bytes]]:
    """By path within the audit's folder. The page comes last."""
    review = Review(**facts)
    lists, count = review.lists(), len(review.ids)
    listed = [*dict.fromkeys(chain(*lists.values()))]
    lists |= review.random_checks(RANDOM_ON_PAGE)
    neighbours = _neighbours(review, listed[:MOST_OF_A_LIST])
    findings = _findings(review, {*listed})
    twins = [twin for _, _, twin, _ in findings if twin is not None]
    rows = [*dict.fromkeys(chain(*lists.values(), twins, *neighbours.values()))]
    identities = review.identities(rows)
    # The browser files decisions by it, and the page takes only a folder that has it too.
    key = hashlib.sha256(as_json([review.audit.record["data"], count, identities]).encode()).hexdigest()

    large, looked_at = (
        [],
        [*lists["random"], *lists["random test"], *listed[:MOST_OF_A_LIST], *twins[:MOST_OF_A_LIST]],
    )
    has_pictures = isinstance(first_shown := shown(review.data, 0), Image.Image)
    for row in dict.fromkeys(looked_at if has_pictures else ()):
        if picture := large_picture(review.data, row):
            large.append(row)
            yield f"{FOLDER}/{row}.jpg", picture
    chunk = _CHUNK_OF_PICTURES if has_pictures else _CHUNK
    if count <= MOST_IN_FOLDER:
        yield from _scripts_of_all_samples(review, key, chunk)

    data = {
        **_about(review),
        "key": key,
        "count": count,
        "folder": {"name": FOLDER, "chunk": chunk, "most": MOST_IN_FOLDER, "large": large},
        "hasTexts": isinstance(first_shown, str),
        "lists": lists,
        "populations": review.populations(),
        "findings": findings,
        "samples": identities | review.reasons(rows) | {"neighbours": [neighbours.get(row) for row in rows]},
    }
    room = max(_PAGE_BYTES - len(as_json(data)), _PAGE_BYTES // 2)
    data["samples"] |= contents(review.data, rows, room)
    yield "report.html", page("audit", data, *_SCRIPTS).encode()


def _neighbours(review: Review, rows: Sequence[int]) -> dict[int, list[int]]:
    if review.neighbours is None:
        return {}
    return dict(zip(rows, review.neighbours[[*rows], :_NEIGHBOURS_SHOWN].tolist(), strict=True))


def _findings(review: Review, listed: set[int]) -> list[tuple[int, str, int | None, bool]]:
    """Each with the other sample of its pair, and whether the two are the very same."""
    return [
        (
            each.row,
            each.kind,
            each.related,
            each.related is not None and are_equal(review.data, each.row, each.related),
        )
        for each in review.findings
        if each.row in listed
    ]


def _scripts_of_all_samples(review: Review, key: str, chunk: int) -> Iterator[tuple[str, bytes]]:
    """Scripts, since a page that is opened as a file may load no other data."""

    def script(name: str, content: dict[str, Any]) -> tuple[str, bytes]:
        return f"{FOLDER}/{name}.js", f"receive({as_json(key)}, {as_json(content)});\n".encode()

    everything: Sequence[int] = range(len(review.ids))
    yield script("here", {})
    yield script("index", {"samples": review.identities(everything), "lists": review.random_checks(None)})
    for start in everything[::chunk]:
        rows = everything[start : start + chunk]
        columns = {
            "row": [*rows],
            "neighbours": [*map(_neighbours(review, rows).get, rows)],
            **review.reasons(rows),
        }
        columns |= contents(review.data, rows, _FOLDER_BYTES * len(rows) // len(everything))
        yield script(f"from-{start}", {"samples": columns})


def _about(review: Review) -> dict[str, Any]:
    record, annotators = review.record, review.audit.annotators or {}
    figures = {
        "Flagged as likely wrong": f"{record['flagged']:,}",
        "Samples": f"{record['samples']:,}",
        "Wrong before any review, by the random check": interval(record["noise_rate_interval"]),
        "Reviewed already": f"{record['reviewed']:,}" if record["reviewed"] else None,
        "Held-out predictions that agree with the labels": percent(record["held_out_accuracy"]),
    }
    parts = ("data", "probs", "model", "predictor", "backbone", "estimator", "utilizer", "strategy", "seed")
    return {
        "classes": review.data.classes,
        "figures": known(figures),
        "settings": known(settings(record, *parts)),
        **{name: record[name] for name in ("warnings", "notes", "flagged", "reviewed")},
        "files": review.files,
        "idColumn": review.id_column,
        "transition": heat_map(torch.from_numpy(review.audit.transition)),
        "annotators": [*zip(*(column.tolist() for column in annotators.values()), strict=True)],
    }
