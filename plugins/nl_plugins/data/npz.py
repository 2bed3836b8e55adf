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
from nl_plugins.data.copying import Changes
from nl_plugins.data.listing import EXACT_LABELS_HELP, GROUPS_HELP, LABELS_ONLY_HELP, no_inputs
from nl_plugins.data.messages import Place, listed, reading
from nl_plugins.data.npz_editing import arrays_by_sample, relabelled, write_archive
from nlcore import Answers, Data, DataSource, Labels, Samples, Unlabelled, UsageError, option, suggestion


@attrs.define
class Npz(DataSource):
    """A NumPy archive with `x` and `y`, and optionally `y_clean`, `x_test` and `y_test`.

    `x` holds uint8 images (N x H x W or N x H x W x C) or features (N x D), or texts. Labels are integers or
    text. `y` may be N x A, with a column for each annotator and -1 for no answer.
    """

    argument = "path"

    path: Path | None = option(None, "The .npz file.")
    label_column: str = option("y", "The array of training labels.")
    clean_column: str | None = option(None, "The array of their right labels; y_clean if there is one.")
    group_column: str | None = option(None, "An array of groups. " + GROUPS_HELP)
    exact_labels: bool = option(False, EXACT_LABELS_HELP, formerly=True)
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
            yield _Archive(self.path, file, self.exact_labels)

    def unlabelled(self, shape: tuple[int, ...], columns: object) -> Unlabelled:
        with self._opened() as archive:
            return Unlabelled(archive.array("x_test" if archive.keys == ["x_test"] else "x"))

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

    def load(self) -> Data:
        with self._opened() as archive:
            array = archive.array(self.label_column)
            self.require_count(len(array) if array.ndim else 0)
            labels = Labels.of_array(
                array, archive.place_in(self.label_column), self.no_label, exact=self.exact_labels
            )
            classes = labels.classes()
            answers = Answers.wide(labels.positions(classes).reshape(len(array), -1))
            majority = answers.majority(len(array)).numpy()
            if self.labels_only and "x" not in archive.keys:
                return Data.from_answers(Samples(no_inputs(len(array)), majority), answers, classes)
            clean = self.clean_column or ("y_clean" if "y_clean" in archive.keys else None)
            right = archive.labels(clean, majority >= 0).positions(classes).clip(0) if clean else None
            train, test = archive.samples("x", majority, right), None
            if self.group_column:
                train = attrs.evolve(train, groups=archive.array(self.group_column), kind=train.kind)
            if "x_test" in archive.keys or "y_test" in archive.keys:
                test = archive.samples("x_test", archive.labels("y_test").positions(classes))
        facts = {"test": test, "confusions": cifar10_confusions(classes), "folder": archive.path.parent}
        return Data.from_answers(train, answers, classes, **facts)


@attrs.frozen
class _Archive:
    path: Path
    file: ZipFile
    exact_labels: bool

    @property
    def keys(self) -> list[str]:
        return [name.removesuffix(".npy") for name in self.file.namelist()]

    def array(self, key: str, required: bool = True) -> NDArray[Any]:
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
        if required and not (array.ndim and array.size):
            raise UsageError(f"'{key}' in {self.path} holds no rows. Save one row for each sample.")
        return array

    def place_in(self, key: str) -> Place:
        return lambda row: f"row {row} of '{key}' in {self.path}"

    def labels(self, key: str, needed: NDArray[np.bool_] | None = None) -> Labels:
        """Rows that are not `needed` have none."""
        labels = self.array(key).tolist()
        if needed is None or needed.all() or len(needed) != len(labels):
            return Labels.read(labels, self.place_in(key), exact=self.exact_labels)
        rows = np.flatnonzero(needed)
        names = np.full(len(labels), "", object)
        names[rows] = Labels.read(
            [labels[row] for row in rows], lambda row: self.place_in(key)(rows[row]), exact=self.exact_labels
        ).names
        return Labels(names.tolist(), self.place_in(key))

    def samples(
        self, inputs: str, labels: NDArray[np.int64], clean: NDArray[np.int64] | None = None
    ) -> Samples:
        array = self.array(inputs)
        try:
            return Samples(array, labels, clean=clean).with_checksums()
        except UsageError as error:
            raise UsageError(f"{self.path}, '{inputs}': {error}") from None
