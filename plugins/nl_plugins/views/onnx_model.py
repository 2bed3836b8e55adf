"""A model as ONNX."""

import json
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxscript.ir.passes import common as passes
from torch import Tensor, nn

from nl_plugins.backbones.hf_text import TextEncoder
from nl_plugins.inputs.text import TEXT_BYTES, columns_of
from nl_plugins.views.onnx_columns import OPSET_FOR_CATEGORIES, with_columns
from nl_plugins.views.onnx_contents import training_value_notes
from nl_plugins.views.onnx_pictures import picture_notes, picture_settings
from nlcore import InputKind, UsageError

_OPSET = 18
_TOKENS = ("input_ids", "attention_mask")


class _Probabilities(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.model(inputs)
        return logits.softmax(1)


class _FromTokens(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor, columns: Tensor | None = None) -> Tensor:
        # As in `TextEncoder`, a text without tokens counts as one token of padding.
        is_first = torch.arange(input_ids.shape[1]) == 0
        frozen, tokens = self.model.frozen, (input_ids, (attention_mask > 0) | is_first)
        if frozen:
            features = frozen.backbone.encode(*tokens)
            if supplement := self.model.supplement:
                features = supplement.beside(features, supplement.ngrams(*tokens), columns)
            logits = [network(features).logits for network in self.model.networks]
        else:
            logits = [network.head(network.backbone.encode(*tokens)) for network in self.model.networks]
        probabilities: Tensor = self.model.calibration(torch.stack(logits).mean(0)).softmax(1)
        return probabilities


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports much that only its own authors can act on."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def _traced(module: nn.Module, inputs: Mapping[str, Tensor], opset: int) -> onnx.ModelProto:
    """There may be any number of samples, and of tokens."""
    free = tuple({0: "samples", 1: "tokens"} if name in _TOKENS else {0: "samples"} for name in inputs)
    try:
        with _quiet():
            program = torch.onnx.export(
                module.eval(),
                tuple(inputs.values()),
                input_names=[*inputs],
                output_names=["probabilities"],
                dynamic_shapes=free,
                opset_version=opset,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UsageError(
            f"This model cannot be written as ONNX ({reason}). Use it with `nl predict`."
        ) from error
    assert program
    passes.ClearMetadataAndDocStringPass()(program.model)  # stack traces, with this machine's paths
    graph: onnx.ModelProto = program.model_proto
    return graph


def write_onnx(
    model: nn.Module, shape: tuple[int, ...], classes: Sequence[str], reading: Mapping[str, Any], out: Path
) -> list[str]:
    """Gives notes on its inputs and on the training values in it, which the file keeps too."""
    if sum(tensor.nbytes for tensor in model.state_dict().values()) > onnx.checker.MAXIMUM_PROTOBUF:
        raise UsageError("This model is larger than 2 GB, which is more than one ONNX file holds.")
    facts: dict[str, Any] = {"classes": [*classes]}
    columns, beside = reading.get("columns", {}), out.with_suffix(".columns.json")
    opset = OPSET_FOR_CATEGORIES if any(each["kind"] == "category" for each in columns.values()) else _OPSET
    if encoder := next((module for module in model.modules() if isinstance(module, TextEncoder)), None):
        inputs = {name: torch.ones(3, 5, dtype=torch.long) for name in _TOKENS}
        if (features := columns_of(torch.zeros(3, *shape, dtype=torch.uint8))) is not None:
            inputs["nl/columns"] = features
        graph = _traced(_FromTokens(model), inputs, opset)
        tokeniser = out.with_suffix(".tokenizer.json")
        tokeniser.write_text(encoder.tokens.as_json(), "utf-8")
        notes = _about_texts(reading.get("texts", ()), tokeniser)
        if columns:
            facts["columns"] = [*columns]
            notes += ["It also takes the other columns.", *with_columns(graph, columns, beside)]
    else:
        kind = InputKind.of(shape)
        graph = _traced(_Probabilities(model), {"inputs": torch.zeros(3, *shape, dtype=kind.dtype)}, opset)
        sizes = " x ".join(map(str, ("N", *shape)))
        notes = [f"Its input is {sizes}, as {str(kind.dtype).removeprefix('torch.')}."]
        if kind.name == "images" and shape[0] in (1, 3):
            facts["pictures"] = picture_settings(shape, reading)
            notes += picture_notes(facts["pictures"])
        elif kind.name == "images":
            notes.append("Divide uint8 pixels by 255. All later steps are in the file.")
        elif columns:
            facts["columns"] = [*columns]
            notes = with_columns(graph, columns, beside)
    notes.append("Its output is N x K probabilities, in the order of the classes in its metadata.")
    notes += training_value_notes(model, columns, beside.name)
    properties = {name: json.dumps(value, ensure_ascii=False) for name, value in facts.items()}
    onnx.helper.set_model_props(graph, properties | {"inputs": "\n".join(notes)})
    out.write_bytes(graph.SerializeToString())
    return notes


def _about_texts(columns: Sequence[str], tokeniser: Path) -> list[str]:
    notes = [
        f"Tokenising cannot go into ONNX, so {tokeniser.name} is beside it, for the tokenizers library. Its "
        "encode_batch gives the inputs: input_ids and attention_mask, as int64."
    ]
    if len(columns) > 1:
        notes.append(
            f"A text is made of these columns, in this order: {', '.join(columns)}. Strip each cell of white space, "
            "leave out the empty ones, and join the rest with a newline."
        )
    elif columns:
        notes.append(f"A text is a cell of the column {columns[0]}, stripped of white space.")
    notes.append(
        f"Before tokenising, cut it to the whole characters in its first {TEXT_BYTES:,} bytes of UTF-8."
    )
    return notes
