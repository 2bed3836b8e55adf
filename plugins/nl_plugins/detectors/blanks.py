import re
from collections.abc import Iterator
from weakref import WeakKeyDictionary

import attrs
import torch
from torch import Tensor

from nl_plugins.inputs.text import columns_of
from nlcore import Detector, Finding, Inspection

_PLAIN = 0.06  # of a typical picture's spread
_FEWEST_FEATURES = 8
_found: WeakKeyDictionary[Inspection, Tensor] = WeakKeyDictionary()


def _blank(inspection: Inspection) -> Tensor:
    kind, parts = inspection.kind, inspection.stored()
    if kind.name == "text":
        if columns_of(next(inspection.stored())) is not None:
            return torch.zeros_like(inspection.tested)  # the row's other columns are its content
        texts = (str(kind.shown(row)) for part in parts for row in part)
        return torch.tensor(
            [re.fullmatch(r"(?i)[\s.,?_-]*(n/?a|nan|null)?\s*", text) is not None for text in texts]
        )
    if kind.name == "images":
        spreads = torch.cat([part.flatten(1, 2).float().std(1, correction=0).amax(1) for part in parts])
        return spreads <= _PLAIN * spreads.median()
    if kind.name != "features":
        return torch.zeros_like(inspection.tested)
    filled = torch.cat([part.count_nonzero(1) for part in parts])
    # Where most values are zero anyway, a row of zeros is an ordinary one.
    return (filled == 0) & (filled.median() >= _FEWEST_FEATURES)


def blank_rows(inspection: Inspection) -> Tensor:
    """(N,) of bools. Blanks are alike, and of no class, so the other detectors pass over them."""
    if inspection not in _found:
        _found[inspection] = _blank(inspection)
    return _found[inspection]


@attrs.define
class Blanks(Detector):
    """Pictures of nearly one colour, texts that are empty or say n/a, and rows of zeros among full ones."""

    def find(self, inspection: Inspection) -> Iterator[Finding]:
        return (Finding(row, "blank", 1) for row in blank_rows(inspection).nonzero().flatten().tolist())
