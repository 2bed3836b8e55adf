"""Tells targets that are no classes: measurements, lists of tags, and columns of tags."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

_NUMBER = re.compile(
    r"[(+-]?[$€£¥]? ?-?(\d{1,3}([,. ']\d{3})+([.,]\d+)?|\d*[.,]?\d+)(e[+-]?\d+)? ?[%$€£¥]?\)?", re.IGNORECASE
)
_INTERVAL = re.compile(r"\([^,]+,[^,]+\]|\[[^,]+,[^,]+\)")
"""As pandas names its bins."""
_MOST_GRADES = 20
_YES_OR_NO = {"1": 1, "true": 1, "yes": 1, "y": 1, "0": 0, "false": 0, "no": 0, "n": 0}
_FEWEST_SHARED_ROWS = 30
_LEAST_AGREEMENT = 0.1
"""The mean correlation of two annotators who are each right two times in three."""


def are_measurements(names: Sequence[str], samples: int) -> bool:
    """Whether these distinct labels of so many samples are a regression target."""
    if not all(map(_NUMBER.fullmatch, names)):
        return False
    many, seldom_repeat = len(names) > _MOST_GRADES, len(names) > samples / 2
    if not all(re.fullmatch(r"[+-]?\d+", name) for name in names):
        return many or seldom_repeat
    # Classes with a sample or two each are numbered without gaps, and prices are not.
    numbered = len(names) < samples and all(0 <= int(name) <= len(names) for name in names)
    return many and seldom_repeat and not numbered


def first_list_of_tags(names: Sequence[str]) -> str | None:
    """A label that names several classes, as `cat;dog` does. `Paris, France` and `animal|cat` name one."""
    known = set(names)
    split = {name: [piece.strip() for piece in re.split(r"[;,|]", name)] for name in names}
    compounds = {
        name: pieces for name, pieces in split.items() if len(pieces) > 1 and not _INTERVAL.fullmatch(name)
    }
    for name, pieces in compounds.items():
        has_a_class = re.search("[;|]", name) and known.intersection(pieces)
        if name[0] in "[({" or known.issuperset(pieces) or has_a_class:
            return name
    # Tags combine freely, while a part of a name keeps its place.
    places = defaultdict(set)
    for name, pieces in compounds.items():
        for place, piece in enumerate(() if _NUMBER.fullmatch(name) else pieces):
            places[piece].add(place)
    if places and 3 * sum(len(own) > 1 for own in places.values()) >= len(places):
        return next(iter(compounds))
    spaced = [name for name in names if " " in name and known.issuperset(name.split())]
    return spaced[0] if len(spaced) > 2 else None


def are_tag_columns(columns: Sequence[Sequence[str]]) -> bool:
    """Annotators' columns of yes and no agree with each other. Those of one-hot and multi-label targets do not."""
    meanings = {name: _YES_OR_NO.get(name.casefold()) for column in columns for name in set(column) - {""}}
    if len(columns) < 2 or None in meanings.values():
        return False
    marks = np.array([[meanings.get(name, np.nan) for name in column] for column in columns], float)
    answered = ~np.isnan(marks)
    if set(meanings.values()) == {1}:  # a blank is the only way to say no
        return True
    # Only people leave most of their column empty, and a few shared rows cannot show that they disagree.
    shared_rows = (answered.sum(0) > 1).sum()
    if answered.mean() < 0.5 or shared_rows < min(_FEWEST_SHARED_ROWS, answered.any(0).sum()):
        return False
    means = np.nansum(marks, 1, keepdims=True) / answered.sum(1, keepdims=True).clip(1)
    centred = np.where(answered, marks - means, 0)
    least = (_LEAST_AGREEMENT + marks.shape[1] ** -0.5) * answered.mean()
    return bool(centred.sum(0).var() <= (1 + least * (len(columns) - 1)) * centred.var(1).sum())
