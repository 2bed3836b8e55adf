"""Columns that name their rows. As features, they let a model learn the labels' order in the file."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.personal import heading_words, is_a_person_s_id
from nlcore import Table

_FEWEST_ROWS = 20
_NAMED_AS_ONE = r"(?i:(^|[\W_])(id|uuid|no|nr|key|idx))\.?$|[a-z]I[Dd]$"
_OF_A_GROUP = re.compile(
    r"\b(subject|participant|speaker|household|session|video|recording|conversation) ?(id|uuid|no|nr|number)$"
    r"|^(patient|participant|speaker)$"
)


def is_identifier(table: Table, name: str, rows: NDArray[np.int64]) -> bool:
    """No value repeats in these rows, and they are nearly consecutive integers, or the column is named as an id."""
    named = re.search(_NAMED_AS_ONE, name)
    pattern = r"[^\s.,]+" if named else r"[0-9]{1,18}"
    for some in (rows[:_FEWEST_ROWS], rows):  # the first rows rule out nearly every column
        column = table.text(name, int(some[-1]) + 1)
        cells = [column[row].strip() for row in some.tolist()]
        if len(set(cells)) < max(_FEWEST_ROWS, len(cells)) or not all(
            re.fullmatch(pattern, cell) for cell in cells
        ):
            return False
    return bool(named) or max(map(int, cells)) - min(map(int, cells)) < 1.5 * len(cells)


def is_named_like_groups(name: str) -> bool:
    return is_a_person_s_id(name) or bool(_OF_A_GROUP.search(heading_words(name)))


def are_groups(cells: Sequence[str]) -> bool:
    """Some values repeat, there are enough for folds, and none has over a fold's share of the rows."""
    sizes = Counter(filter(None, map(str.strip, cells)))
    return len(sizes) >= _FEWEST_ROWS and 1 < max(sizes.values()) <= len(cells) / 5
