from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import attrs
import numpy as np
from numpy.lib.format import read_array
from numpy.typing import NDArray

from nl_plugins.data.confusions import cifar10_confusions
from nl_plugins.data.listing import LABELS_ONLY_HELP, no_inputs
from nl_plugins.data.messages import listed, reading
from nlcore import Data, DataSource, Labels, Samples, Unlabelled, UsageError, option, suggestion


@attrs.define
class Npz(DataSource):
    """A NumPy archive with `x` and `y`, and optionally `y_clean`, `x_test` and `y_test`.

    `x` holds uint8 images (N x H x W or N x H x W x C) or features (N x D). Labels are integers or text.
    """

    argument = "path"

    path: Path | None = option(None, "The .npz file.")
    label_column: str = option("y", "The array of training labels.")
    clean_column: str | None = option(None, "The array of their right labels; y_clean if there is one.")
    labels_only: bool = option(False, LABELS_ONLY_HELP)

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
            yield _Archive(self.path, file)

    def unlabelled(self, shape: tuple[int, ...], columns: object) -> Unlabelled:
        with self._opened() as archive:
            return Unlabelled(archive.array("x_test" if archive.keys == ["x_test"] else "x"))

    def load(self) -> Data:
        with self._opened() as archive:
            labels = archive.labels(self.label_column)
            classes = labels.classes()
            if self.labels_only and "x" not in archive.keys:
                return Data(Samples(no_inputs(len(labels.names)), labels.positions(classes)), classes)
            clean = self.clean_column or ("y_clean" if "y_clean" in archive.keys else None)
            train = archive.samples("x", classes, self.label_column, clean)
            has_test = "x_test" in archive.keys or "y_test" in archive.keys
            test = archive.samples("x_test", classes, "y_test") if has_test else None
        return Data(
            train, classes, test=test, confusions=cifar10_confusions(classes), folder=archive.path.parent
        )


@attrs.frozen
class _Archive:
    path: Path
    file: ZipFile

    @property
    def keys(self) -> list[str]:
        return [name.removesuffix(".npy") for name in self.file.namelist()]

    def array(self, key: str) -> NDArray[Any]:
        if key not in self.keys:
            advice = suggestion(key, self.keys)
            if key in ("x", "y", "x_test", "y_test"):
                advice = f"It holds {listed(self.keys) or 'nothing'}; save one under that name."
            raise UsageError(f"{self.path} has no array '{key}'. {advice}")
        try:
            with self.file.open(f"{key}.npy") as member:
                array: NDArray[Any] = read_array(member, allow_pickle=False)
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            raise UsageError(
                f"'{key}' in {self.path} is an array of Python objects, which could run code if it were read. "
                "Save numbers of one shape, or text by way of .astype(str)."
            ) from None
        if not array.ndim or not array.size:
            raise UsageError(f"'{key}' in {self.path} holds no rows. Save one row for each sample.")
        return array

    def labels(self, key: str) -> Labels:
        return Labels.read(self.array(key).tolist(), lambda row: f"row {row} of '{key}' in {self.path}")

    def samples(
        self, inputs: str, classes: tuple[str, ...], labels: str, clean: str | None = None
    ) -> Samples:
        array, given = self.array(inputs), self.labels(labels).positions(classes)
        right = self.labels(clean).positions(classes) if clean else None
        try:
            return Samples(array, given, clean=right)
        except UsageError as error:
            raise UsageError(f"{self.path}, '{inputs}': {error}") from None
