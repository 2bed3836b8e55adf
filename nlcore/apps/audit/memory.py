"""The memory that an audit takes."""

import math

import psutil
from torch import Tensor

from nlcore.api import Data, Panel, require_memory, table_bytes
from nlcore.config import Choices, predictor_for
from nlcore.engine import peak_bytes

_TABLES_HELD = 8  # of N x K, at once
_USUAL_WIDTH = 512  # of a pretrained backbone's features


def _input_bytes(data: Data) -> int:
    splits = [each.inputs for each in (data.train, data.test) if each]
    return sum(inputs.nbytes for inputs in splits if isinstance(inputs, Tensor))


def audit_bytes(choices: Choices, data: Data, outside: bool) -> int:
    """Roughly, at its peak. `outside` is whether another model gives the probabilities, which are then held whole."""
    count, classes = len(data.train), len(data.classes)
    reads_inputs = Panel.reads(data.train.shape)
    width = math.prod(data.train.shape) if reads_inputs else _USUAL_WIDTH
    predictor = None if outside else predictor_for(choices.request, classes)
    own = (
        predictor.plugin.bytes_needed(count, width, classes)
        if predictor
        else _TABLES_HELD * table_bytes(count, classes)
    )
    # The models of annotators and of reviews work on whole tables.
    whole_tables = _TABLES_HELD if data.answers or data.reviews else 3 if outside else 0
    inputs = _input_bytes(data) + (0 if reads_inputs else 4 * count * width)
    return peak_bytes(count, width, inputs, max(own, whole_tables * 4 * count * classes))


def require_room(choices: Choices, data: Data, outside: bool) -> None:
    """Inputs that are mapped from a file do not count, as the system drops their pages when it needs room."""
    process = psutil.Process().memory_info()
    held = process.rss - getattr(process, "shared", 0)  # only Linux tells a file's pages apart
    require_memory(
        audit_bytes(choices, data, outside) - max(0, _input_bytes(data) - held),
        f"An audit of {len(data.train):,} samples in {len(data.classes):,} classes",
        "Audit a part at a time.",
    )
