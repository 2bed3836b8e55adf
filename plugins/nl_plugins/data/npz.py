from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import attrs
import numpy as np
from numpy.lib.format import read_array
from numpy.typing import NDArray

from nl_plugins.data.arrays import ArraySource, NamedArrays
from nl_plugins.data.copying import Changes
from nl_plugins.data.messages import listed, reading
from nl_plugins.data.npz_editing import arrays_by_sample, relabelled, write_archive
from nlcore import Data, UsageError, suggestion


@attrs.define
class Npz(ArraySource):
    """A NumPy archive with `x` and `y`, and optionally `y_clean`, `x_test` and `y_test`.

    `x` holds uint8 images (N x H x W or N x H x W x C) or features (N x D), or texts. Labels are integers or
    text. `y` may be N x A, with a column for each annotator and -1 for no answer.
    """

    @classmethod
    def accepts(cls, text: str) -> bool:
        return Path(text).suffix.lower() == ".npz"

    @classmethod
    def example_options(cls, folder: Path, data: Data) -> dict[str, object]:
        np.savez(folder / "example.npz", x=np.asarray(data.train.inputs), y=data.train.labels.numpy())
        return {"path": folder / "example.npz"}

    @contextmanager
    def _opened(self) -> Iterator["_Archive"]:
        if self.path is None:
            raise UsageError("The data npz needs a file. Give its path: --data FILE.npz.")
        with reading(self.path, "an .npz archive", "Write it with numpy.savez."), ZipFile(self.path) as file:
            yield _Archive(self.path, self.exact_labels, file)

    def write_corrected(self, train: Changes, test: Changes, out: Path) -> None:
        """A row that is left out goes from every array that has a row for each sample of its split."""
        with self._opened() as archive:
            new = self._corrected(archive, train, test)
            path = archive.path
        write_archive(path, new, out)

    def _corrected(self, archive: "_Archive", train: Changes, test: Changes) -> dict[str, NDArray[Any]]:
        """The arrays that change."""
        new = {}
        known = {"x": "train", "y_clean": "train", "x_test": "test", "y_test": "test"}
        known |= dict.fromkeys([self.label_column, self.clean_column or "y_clean"], "train")
        for split, key, changes in (("train", self.label_column, train), ("test", "y_test", test)):
            if labels := {int(row): label for row, label in changes.items() if label is not None}:
                new[key] = relabelled(archive.array(key), labels)
            if dropped := [int(row) for row, label in changes.items() if label is None]:
                for name in arrays_by_sample(archive.path, split, key, known, archive.array):
                    whole = new[name] if name in new else archive.array(name, required=False)
                    new[name] = np.delete(whole, dropped, 0)
        return new


@attrs.frozen
class _Archive(NamedArrays):
    file: ZipFile

    @property
    def keys(self) -> list[str]:
        return [name.removesuffix(".npy") for name in self.file.namelist()]

    def read(self, key: str) -> NDArray[Any]:
        with self.file.open(f"{key}.npy") as member:
            array: NDArray[Any] = read_array(member, allow_pickle=False)
        return array

    def missing(self, key: str) -> UsageError:
        advice = suggestion(key, self.keys)
        if key in ("x", "y", "x_test", "y_test"):
            advice = f"It holds {listed(self.keys) or 'nothing'}; save one under that name."
        return UsageError(f"{self.path} has no array '{key}'. {advice}")

    def bytes_in_memory(self, key: str) -> int:
        return self.file.getinfo(f"{key}.npy").file_size
