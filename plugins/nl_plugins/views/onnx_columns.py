"""A table's readings as the first steps of an ONNX graph, so that it takes the columns themselves."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from nl_plugins.data.columns import Readings
from nl_plugins.data.free_text import WORD, topic_matrix
from nl_plugins.views.onnx_categories import category_pattern

OPSET_FOR_CATEGORIES = 20
"""The first with RegexFullMatch."""

_ML = "ai.onnx.ml"
_STEPS = {
    "date": "Take the date and the time as they are written: drop the seconds, ignore any time zone, and take "
    "midnight if there is no time. Give the days since 2000-01-01 with their fraction, the month from 1, the weekday "
    "from Monday as 0, and the hour from 0 to 23; or four NaN for a blank.",
    "text": "Lower the text, as Python's str.lower does, and find all matches of `pattern`, in which \\W is Unicode's. "
    "Weigh each of `words` by (1 + ln count) x `rarity`, or 0 if it is absent. Unless all are 0, scale those weights "
    "to a Euclidean length of 1. Give their dot product with each row of `topics`.",
}


class _Steps:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []

    def add(self, operation: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [
            each if isinstance(each, str) else self.add("Constant", value=numpy_helper.from_array(each))
            for each in inputs
        ]
        self.nodes.append(
            helper.make_node(operation, names, [name := f"nl/step{len(self.nodes)}"], **attributes)
        )
        return name

    def filled(self, values: str, fill: Any) -> tuple[str, str]:
        """The values without NaN, and where they had it."""
        gaps = self.add("IsNaN", values)
        return self.add("Where", gaps, np.array(fill, np.float32), values), self.add(
            "Cast", gaps, to=TensorProto.FLOAT
        )

    def one_hot(self, cells: str, reading: Mapping[str, Any]) -> str:
        """A spelling that training saw is looked up. Any other is matched against each category's pattern."""
        matches = [
            self.add("RegexFullMatch", cells, pattern=category_pattern(value)) for value in reading["values"]
        ]
        matched = self.add("Cast", self.add("Concat", *matches, axis=1), to=TensorProto.FLOAT)
        if not (spellings := reading.get("spellings")):
            return matched
        keys = {"keys_strings": [*spellings], "values_int64s": [*spellings.values()], "default_int64": -1}
        places = self.add("LabelEncoder", cells, domain=_ML, **keys)
        equal = self.add("Equal", places, np.arange(len(matches), dtype=np.int64))
        is_new = self.add("Less", places, np.array(0, np.int64))
        return self.add("Where", is_new, matched, self.add("Cast", equal, to=TensorProto.FLOAT))

    def features(self, values: str, reading: Mapping[str, Any]) -> list[str]:
        """From (N, width)."""
        if reading["kind"] == "text":
            return [values]
        if reading["kind"] == "category":
            return [self.one_hot(values, reading)]
        filled, gaps = self.filled(values, reading["fill"])
        if bounds := reading.get("bounds"):
            least, greatest = np.array(bounds, np.float32)
            filled = self.add("Min", self.add("Max", filled, least), greatest)
        return (
            [filled, self.add("Gather", gaps, np.array([0], np.int64), axis=1)]
            if reading["gaps"]
            else [filled]
        )


def _width(reading: Mapping[str, Any]) -> int:
    return len(topic_matrix(reading)) if reading["kind"] == "text" else 4 if reading["kind"] == "date" else 1


def with_columns(model: onnx.ModelProto, readings: Readings, beside: Path) -> list[str]:
    """Replaces the model's last input, in place, and gives notes. A table of numbers alone stays one input.

    The steps for dates and words are written to `beside`.
    """
    steps, graph = _Steps(), model.graph
    if all(reading["kind"] == "number" for reading in readings.values()):
        inputs = [helper.make_tensor_value_info("inputs", TensorProto.FLOAT, ["samples", len(readings)])]
        columns = [
            steps.add("Gather", "inputs", np.array([index], np.int64), axis=1)
            for index in range(len(readings))
        ]
        notes = [
            f"Its input is N x {len(readings)}, as float32, with the columns in its metadata and NaN for a blank."
        ]
    else:
        kinds = {
            name: TensorProto.STRING if each["kind"] == "category" else TensorProto.FLOAT
            for name, each in readings.items()
        }
        inputs = [
            helper.make_tensor_value_info(name, kinds[name], ["samples", _width(each)])
            for name, each in readings.items()
        ]
        columns = [*readings]
        notes = [
            "It has an input for each column, by its name. A number is N x 1 float32, with NaN for a blank. A category "
            "is N x 1 strings, with '' for a blank. Its case, spacing, final full stop and Unicode form do not matter."
        ]
        model.opset_import.append(helper.make_opsetid(_ML, 2))
    # A column may have any name, so the model's own values make way.
    output_clashes = graph.output[0].name in columns
    has_tokens = len(graph.input) > 1
    onnx.compose.add_prefix_graph(
        graph, "nl/", rename_inputs=not has_tokens, rename_outputs=output_clashes, inplace=True
    )
    if output_clashes:
        notes.append(f"A column has the output's usual name, so the output is named {graph.output[0].name}.")
    parts = [
        part
        for name, reading in zip(columns, readings.values(), strict=True)
        for part in steps.features(name, reading)
    ]
    nodes = [*steps.nodes, helper.make_node("Concat", parts, [graph.input[-1].name], axis=1), *graph.node]
    del graph.node[:], graph.input[-1]
    graph.node.extend(nodes)
    graph.input.extend(inputs)
    if left := {name: _described(each) for name, each in readings.items() if each["kind"] in _STEPS}:
        beside.write_text(json.dumps(left, ensure_ascii=False), "utf-8")
        sizes = (f"{name} (N x {each['width']})" for name, each in left.items())
        notes.append(
            f"Reading dates and words cannot go into ONNX, so {beside.name} says how to compute: {', '.join(sizes)}."
        )
    return [*notes, *_about_units(readings)]


def _about_units(readings: Readings) -> Iterator[str]:
    for whole, example in ((100, "12.5"), (1, "0.125")):
        if names := [name for name, each in readings.items() if each.get("percent") == whole]:
            yield f"Give 12.5% as {example} in: {', '.join(names)}."
    for name, reading in readings.items():
        if reading.get("unit") in ("s", "ms", "us", "ns"):
            yield f"Give the duration {name} in {reading['unit']}."
    if any(each["kind"] == "number" and "percent" not in each for each in readings.values()):
        yield "Where the training data wrote a number as 12.5%, give it as 12.5."


def _described(reading: Mapping[str, Any]) -> dict[str, Any]:
    described = {"how": _STEPS[reading["kind"]], "width": _width(reading)}
    if reading["kind"] == "date":
        return described
    fitted = {
        "words": reading["words"],
        "rarity": reading["rarity"],
        "topics": topic_matrix(reading).tolist(),
    }
    return described | {"kind": "text", "pattern": WORD} | fitted
