"""Inputs and labels that a Python caller holds apart, as something that `run` and `audit` read."""

from typing import Any

import attrs
import numpy as np
import pyarrow as pa
from torch import Tensor

from nlcore.api import TEXT, Answers, Data, Samples, UsageError, encode_labels
from nlcore.config import is_frame
from nlcore.io import columns_of

_GROUP, _WEIGHT = "(group)", "(weight)"
_NO_NUMBERS = ("categor", "dictionary", "enum", "date", "timestamp")
"""How pandas, Polars and Arrow begin those types' names."""


def is_mixed(inputs: Any) -> bool:
    """A frame with more than plain numbers in it."""
    if not is_frame(inputs):
        return False
    try:
        numbers = np.asarray(inputs, np.float32)
    except (TypeError, ValueError):
        return True
    # NumPy would also make numbers of integer categories, and of dates.
    types = map(str, inputs.schema.types if isinstance(inputs, pa.Table) else inputs.dtypes)
    return bool(np.isnan(numbers).any()) or any(name.lower().startswith(_NO_NUMBERS) for name in types)


def joined(
    inputs: Any, labels: Any, no_label: object, groups: Any = None, weights: Any = None
) -> tuple[dict[str, Any], list[Any]]:
    """The arguments that name them as data, and the classes as the caller's own values. Inputs may be None."""
    values, positions = encode_labels(labels, None if no_label is None else str(no_label))
    classes, width = values.tolist(), positions.reshape(len(positions), -1).shape[1]
    if inputs is not None and len(inputs) != len(positions):
        raise UsageError(
            f"There are {len(inputs)} inputs but {len(positions)} labels. Give one for each input."
        )
    answers = Answers.wide(positions, [*map(str, labels.columns)] if is_frame(labels) else None)
    if not is_mixed(inputs):
        inputs = np.zeros((len(positions), 1)) if inputs is None else inputs
        listed = (
            inputs
            if isinstance(inputs, Tensor | list | np.memmap)
            else np.asarray(inputs, np.float32 if is_frame(inputs) else None)
        )
        samples = Samples(listed, np.zeros(len(positions), np.int64), groups=groups, weights=weights)
        if samples.kind.name == TEXT:  # whose stored form may be cut short
            samples = attrs.evolve(samples, captions=[str(text) for text in listed], kind=samples.kind)
        return {"data": Data.from_answers(samples, answers, classes)}, classes
    columns, names = columns_of(inputs), np.array([*map(str, classes), None], object)[positions]
    headings = list(answers.names) if width > 1 else ["label"]
    if taken := columns.keys() & headings:
        raise UsageError(
            f"The inputs have a column '{min(taken)}', as the labels do. Drop it from the inputs."
        )
    cells = {name: column.cells for name, column in columns.items()}
    table = pa.table(cells | dict(zip(headings, names.reshape(len(names), -1).T, strict=True)))
    roles: dict[str, Any] = {"label_column": headings}
    if groups is not None:
        table = table.append_column(_GROUP, pa.array(group_numbers(groups, len(positions)).numpy()))
        roles["group_column"] = _GROUP
    if weights is not None:
        table, roles["weight_column"] = table.append_column(_WEIGHT, pa.array(weights)), _WEIGHT
    return {"data": table, **roles}, classes


def group_numbers(groups: Any, count: int) -> Tensor:
    numbers = Samples(np.zeros((count, 1)), np.zeros(count, np.int64), groups=groups).groups
    assert numbers is not None
    return numbers
