"""Which values of the training data an exported model gives to whoever gets its files."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import nn

from nl_plugins.data.columns import Readings


def training_value_notes(model: nn.Module, readings: Readings, beside: str) -> list[str]:
    """`beside` names the file of the columns' words. A module declares what it keeps as `training_values`."""
    held = ["the names of the classes" + (" and of the columns" if readings else "")]
    held += _of_the_columns(readings, beside)
    held += dict.fromkeys(filter(None, (getattr(each, "training_values", None) for each in model.modules())))
    return [
        "Besides fitted weights, and statistics such as means and spreads, the export holds these training values:",
        *(f"- {each}." for each in held),
    ]


def _of_the_columns(readings: Readings, beside: str) -> Iterator[str]:
    categories = [f"{name} ({_counted(each)})" for name, each in readings.items() if "values" in each]
    if categories:
        yield f"the categories of {', '.join(categories)}, as text"
    words = [f"{name} ({len(each['words']):,})" for name, each in readings.items() if "words" in each]
    if words:
        yield f"the words of {', '.join(words)}, as text in {beside}"
    if medians := [name for name, each in readings.items() if "fill" in each]:
        yield f"the median of {len(medians):,} column(s), to fill blanks: {', '.join(medians)}"


def _counted(reading: Mapping[str, Any]) -> str:
    values, spellings = len(reading["values"]), len(reading.get("spellings", ()))
    return f"{values:,}" + (f", in {spellings:,} spellings" if spellings > values else "")
