"""Features on disk, by the content of the network and of each image, so that no name or date can go stale."""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from nlcore.api import UsageError
from nlcore.store.tensor_file import read_tensors, write_tensors

_KEY_BYTES = 16
_SECONDS_A_FILE = 30


def digests(stored: Tensor) -> list[bytes]:
    shape = repr(stored.shape[1:]).encode()
    return [hashlib.sha256(shape + row.tobytes()).digest()[:_KEY_BYTES] for row in stored.cpu().numpy()]


class FeatureCache:
    """Each file holds what half a minute computed, so an interrupted pass loses little."""

    def __init__(self, encoder: nn.Module, settings: object, warn: Callable[[str], None]) -> None:
        content = hashlib.sha256(repr(settings).encode())
        for name, tensor in encoder.state_dict().items():
            content.update(name.encode())
            content.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nl", "features")
        self._folder: Path | None = root / content.hexdigest()[:32]
        self._warn = warn
        self._files: dict[bytes, Path] = {}
        self._loaded: dict[bytes, Tensor] = {}
        self._unsaved: list[bytes] = []
        self._saved_at = time.monotonic()
        for path in sorted(self._folder.glob("*.safetensors")):
            with suppress(SafetensorError, OSError), safe_open(path, "pt") as file:
                self._files |= dict.fromkeys(_keys(file.get_tensor("keys")), path)

    def get(self, key: bytes) -> Tensor | None:
        if key not in self._loaded and (path := self._files.get(key)):
            try:
                tensors = read_tensors(path, "")[1]
                self._loaded |= zip(_keys(tensors["keys"]), tensors["features"], strict=True)
            except UsageError:  # damaged, so its features are computed again
                self._files = {other: file for other, file in self._files.items() if file != path}
                with suppress(OSError):
                    path.unlink()
        return self._loaded.get(key)

    def add(self, keys: list[bytes], features: Tensor) -> None:
        self._loaded |= zip(keys, features, strict=True)
        self._unsaved += keys
        if time.monotonic() - self._saved_at > _SECONDS_A_FILE:
            self.save()

    def save(self) -> None:
        keys, self._unsaved, self._saved_at = self._unsaved, [], time.monotonic()
        if not (keys and self._folder):
            return
        joined = bytearray(b"".join(keys))
        tensors = {
            "keys": torch.frombuffer(joined, dtype=torch.uint8).view(-1, _KEY_BYTES),
            "features": torch.stack([self._loaded[key] for key in keys]),
        }
        partial = self._folder / f"{hashlib.sha256(joined).hexdigest()[:32]}.{os.getpid()}"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            write_tensors(partial, {}, tensors)
            partial.replace(partial.with_suffix(".safetensors"))
        except (OSError, SafetensorError) as error:
            self._warn(f"Features cannot be cached in {self._folder} ({error}). Set XDG_CACHE_HOME.")
            self._folder = None


def _keys(rows: Tensor) -> list[bytes]:
    return [row.tobytes() for row in rows.numpy()]
