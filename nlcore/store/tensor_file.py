"""Tensors plus a JSON body in one safetensors file, with a format version and a checksum. No pickle."""

import json
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from nlcore.api import UsageError
from nlcore.io import FORMAT_VERSION, require_known_format


def write_tensors(path: Path, body: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
    plain = {
        name: t.to("cpu", memory_format=torch.contiguous_format, copy=True) for name, t in tensors.items()
    }
    header = {"format_version": FORMAT_VERSION, "crc32": _checksum(body, plain), "body": body}
    # One key: safetensors writes several in random order, and equal runs should give equal files.
    safetensors.torch.save_file(plain, path, {"nl": json.dumps(header)})


def read_tensors(
    path: Path, remedy: str, upgrade: Callable[[dict[str, Any], dict[str, Tensor], int], None] | None = None
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """`upgrade` brings the body and the tensors from the file's version to today's, in place."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["nl"])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        version, checksum, body = header["format_version"], header["crc32"], header["body"]
    except (SafetensorError, OSError, KeyError, ValueError) as error:
        raise UsageError(f"{path} is damaged or missing ({error}). {remedy}") from None
    require_known_format(version, path)
    if checksum != _checksum(body, tensors):
        raise UsageError(f"{path} is damaged: its checksum does not match. {remedy}")
    if upgrade:
        upgrade(body, tensors, version)
    return body, tensors


def _checksum(body: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> int:
    checksum = zlib.crc32(json.dumps(body).encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode(), checksum)
        if tensor.numel():
            checksum = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
