from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from nl_plugins.data.arrays import ArraySource, NamedArrays
from nl_plugins.data.messages import reading
from nlcore import Data, UsageError

_AS_STORED = (np.float16, np.float32, np.uint8)


@attrs.define
class Npy(ArraySource):
    """A NumPy file of inputs, which stays on disk, with their labels in `y.npy` beside it.

    `y_clean.npy`, `x_test.npy` and `y_test.npy` may lie there too. The arrays are those of `npz`. Features of float16
    or float32, and uint8 images, are memory-mapped, so they may be larger than the memory.
    """

    @classmethod
    def accepts(cls, text: str) -> bool:
        return Path(text).suffix.lower() == ".npy"

    @classmethod
    def example_options(cls, folder: Path, data: Data) -> dict[str, object]:
        np.save(folder / "x.npy", np.asarray(data.train.inputs))
        np.save(folder / "y.npy", data.train.labels.numpy())
        return {"path": folder / "x.npy"}

    @contextmanager
    def _opened(self) -> Iterator["_Files"]:
        if self.path is None:
            raise UsageError("The data npy needs a file. Give its path: --data FILE.npy.")
        yield _Files(self.path, self.exact_labels)


@attrs.frozen
class _Files(NamedArrays):
    """`path` is the array x, whatever its name."""

    def _file(self, key: str) -> Path:
        return self.path if key == "x" else self.path.with_name(f"{key.removesuffix('.npy')}.npy")

    @property
    def keys(self) -> list[str]:
        others = [file for file in self.path.parent.glob("*.npy") if file.name != self.path.name]
        return ["x", *(name for file in others for name in (file.stem, file.name))]

    def read(self, key: str) -> NDArray[Any]:
        with reading(self._file(key), "an .npy file of numbers or text", "Write it with numpy.save."):
            mapped: NDArray[Any] = open_memmap(self._file(key), "r")
        return mapped if key in ("x", "x_test") else np.array(mapped)

    def bytes_in_memory(self, key: str) -> int:
        array = self.read(key)
        return 0 if array.dtype in _AS_STORED and array.flags.c_contiguous else 4 * array.size

    def missing(self, key: str) -> UsageError:
        return UsageError(
            f"There is no {self._file(key).name} beside {self.path}. Save that array with numpy.save."
        )
