"""A table's readings as the first steps of an ONNX graph, so that it takes the columns themselves."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from nl_plugins.data.columns import Readings
from nl_plugins.data.free_text import WORD, topic_matrix

_ML = "ai.onnx.ml"
_STEPS = {
    "date": "Give days since 2000-01-01 with their fraction, the month from 1, the weekday from Monday as 0, and the "
    "hour; or four NaN.",
    "text": "Lower the text and find its words by `pattern`. Weigh each of `words` by (1 + ln count) x `rarity`, scale "
    "those weights to length 1, and give their product with each row of `topics`.",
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

    def features(self, values: str, reading: Mapping[str, Any]) -> list[str]:
        """From (N, width)."""
        if reading["kind"] == "text":
            return [values]
        if reading["kind"] == "category":
            places = {value: place for place, value in enumerate(reading["values"])} | reading.get(
                "spellings", {}
            )
            keys = {"keys_strings": [*places], "values_int64s": [*places.values()], "default_int64": -1}
            matches = self.add(
                "Equal",
                self.add("LabelEncoder", values, domain=_ML, **keys),
                np.arange(len(reading["values"]), dtype=np.int64),
            )
            return [self.add("Cast", matches, to=TensorProto.FLOAT)]
        filled, gaps = self.filled(values, reading["fill"])
        return (
            [filled, self.add("Gather", gaps, np.array([0], np.int64), axis=1)]
            if reading["gaps"]
            else [filled]
        )


def _width(reading: Mapping[str, Any]) -> int:
    return len(topic_matrix(reading)) if reading["kind"] == "text" else 4 if reading["kind"] == "date" else 1


def with_columns(model: onnx.ModelProto, readings: Readings, out: Path) -> list[str]:
    """Changes the model in place, and gives notes. A table of numbers alone stays one input."""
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
            "is N x 1 strings, spelt as in the training data, with '' for a blank."
        ]
        model.opset_import.append(helper.make_opsetid(_ML, 2))
    # A column may have any name, so the model's own values make way.
    onnx.compose.add_prefix_graph(graph, "nl/", rename_outputs=False, inplace=True)
    parts = [
        part
        for name, reading in zip(columns, readings.values(), strict=True)
        for part in steps.features(name, reading)
    ]
    nodes = [*steps.nodes, helper.make_node("Concat", parts, [graph.input[0].name], axis=1), *graph.node]
    del graph.node[:], graph.input[:]
    graph.node.extend(nodes)
    graph.input.extend(inputs)
    if left := {name: _described(each) for name, each in readings.items() if each["kind"] in _STEPS}:
        (beside := out.with_suffix(".columns.json")).write_text(json.dumps(left, ensure_ascii=False), "utf-8")
        sizes = (f"{name} (N x {each['width']})" for name, each in left.items())
        notes.append(
            f"Reading dates and words cannot go into ONNX, so {beside.name} says how to compute: {', '.join(sizes)}."
        )
    return notes


def _described(reading: Mapping[str, Any]) -> dict[str, Any]:
    described = {"how": _STEPS[reading["kind"]], "width": _width(reading)}
    if reading["kind"] == "date":
        return described
    return described | {"pattern": WORD, **reading, "topics": topic_matrix(reading).tolist()}
