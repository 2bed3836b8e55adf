"""Labels from a table in which all is text, so that only the whole column shows what kind of target it is."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from nl_plugins.data.messages import Place
from nlcore import Labels, UsageError


def typed_labels(cells: Sequence[str], place: Place, no_label: str | None = None) -> Labels:
    labels = Labels.read(cells, place, no_label=no_label)
    given = labels.of_rows(np.array(labels.names, object) != "")
    _refuse_measurements(given)
    _refuse_lists(given)
    return Labels([unicodedata.normalize("NFC", name.strip()) for name in labels.names], place)


def _refuse_measurements(labels: Labels) -> None:
    names = set(labels.names)
    if not all(re.fullmatch(r"\s*[+-]?\d*[.,]?\d+(e[+-]?\d+)?\s*", name, re.IGNORECASE) for name in names):
        return
    fractions = any(re.search(r"[.,]\d*[1-9]", name) for name in names)
    many, seldom_alike = len(names) > 20, len(names) > len(labels.names) / 2
    if (fractions and (many or seldom_alike)) or (many and seldom_alike):
        raise UsageError(
            f"The labels are {len(names):,} different numbers, such as {labels.names[0]} in {labels.place(0)}, "
            "which looks like a regression target. Give classes."
        )


def _refuse_lists(labels: Labels) -> None:
    names = {name.strip() for name in labels.names}
    pieces = {name: {piece.strip() for piece in re.split(r"[;,|]", name)} for name in sorted(names)}
    lists = [name for name, own in pieces.items() if len(own) > 1 and (own <= names or name[0] in "[({")]
    # Pieces of real names, as in 'Paris, France' or 'hot dog', are seldom classes too.
    lists += [
        name for name, own in pieces.items() if re.search("[;|]", name) and len(own) > 1 and own & names
    ]
    spaced = [name for name in pieces if " " in name and names.issuperset(name.split())]
    if lists := lists + (spaced if len(spaced) > 2 else []):
        row = [name.strip() for name in labels.names].index(lists[0])
        raise UsageError(
            f"The label '{lists[0]}' in {labels.place(row)} names several classes. nl takes no multi-label "
            "targets: give one class a sample, or a name of its own to this combination."
        )
