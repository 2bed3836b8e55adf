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
from torch import Tensor, nn

from nl_plugins.backbones.hf_text import TextEncoder
from nl_plugins.views.onnx_columns import with_columns
from nlcore import InputKind, UsageError

_OPSET = 18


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

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        frozen, tokens = self.model.frozen, (input_ids, attention_mask > 0)
        if frozen:
            features = frozen.backbone.encode(*tokens)
            logits = [network(features).logits for network in self.model.networks]
        else:
            logits = [network.head(network.backbone.encode(*tokens)) for network in self.model.networks]
        return torch.stack(logits).mean(0).softmax(1)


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


def _traced(module: nn.Module, inputs: Mapping[str, Tensor], free: Sequence[str]) -> onnx.ModelProto:
    """`free` names the inputs' first axes, which may have any size."""
    try:
        with _quiet():
            program = torch.onnx.export(
                module.eval(),
                tuple(inputs.values()),
                input_names=[*inputs],
                output_names=["probabilities"],
                dynamic_shapes=tuple(dict(enumerate(free)) for _ in inputs),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UsageError(
            f"This model cannot be written as ONNX ({reason}). Use it with `nl predict`."
        ) from error
    assert program
    graph: onnx.ModelProto = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return graph


def write_onnx(
    model: nn.Module, shape: tuple[int, ...], classes: Sequence[str], reading: Mapping[str, Any], out: Path
) -> list[str]:
    """Gives notes on its inputs, which the file keeps too."""
    if sum(tensor.nbytes for tensor in model.state_dict().values()) > onnx.checker.MAXIMUM_PROTOBUF:
        raise UsageError("This model is larger than 2 GB, which is more than one ONNX file holds.")
    kind, facts = InputKind.of(shape), {"classes": json.dumps([*classes], ensure_ascii=False)}
    if encoder := next((module for module in model.modules() if isinstance(module, TextEncoder)), None):
        tokens = {name: torch.ones(3, 5, dtype=torch.long) for name in ("input_ids", "attention_mask")}
        graph, beside = (
            _traced(_FromTokens(model), tokens, ("samples", "tokens")),
            out.with_suffix(".tokenizer.json"),
        )
        beside.write_text(encoder.tokens.as_json(), "utf-8")
        notes = [
            f"Tokenising cannot go into ONNX, so {beside.name} is beside it, for the tokenizers library. Its "
            "encode_batch gives the inputs: input_ids and attention_mask, as int64."
        ]
    else:
        graph = _traced(
            _Probabilities(model), {"inputs": torch.zeros(3, *shape, dtype=kind.dtype)}, ["samples"]
        )
        sizes = " x ".join(map(str, ("N", *shape)))
        notes = [f"Its input is {sizes}, as {str(kind.dtype).removeprefix('torch.')}."]
        if kind.name == "images":
            notes.append(
                f"Read each picture as {'grey' if shape[0] == 1 else 'RGB'}, stretch it to that size (bicubic), and "
                "divide by 255. All later steps are in the file."
            )
        elif "columns" in reading:
            notes, facts["columns"] = (
                with_columns(graph, reading["columns"], out),
                json.dumps([*reading["columns"]]),
            )
    notes.append("Its output is N x K probabilities, in the order of the classes in its metadata.")
    onnx.helper.set_model_props(graph, facts | {"inputs": " ".join(notes)})
    out.write_bytes(graph.SerializeToString())
    return notes
