"""Samples from arrays with the names x, y, y_clean, x_test and y_test, wherever those are stored."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.confusions import cifar10_confusions
from nl_plugins.data.listing import EXACT_LABELS_HELP, GROUPS_HELP, LABELS_ONLY_HELP, no_inputs
from nl_plugins.data.messages import Place
from nlcore import Answers, Data, DataSource, Labels, Samples, Unlabelled, UsageError, option


@attrs.frozen
class NamedArrays:
    path: Path
    exact_labels: bool

    @property
    def keys(self) -> list[str]:
        raise NotImplementedError

    def read(self, key: str) -> NDArray[Any]:
        raise NotImplementedError

    def bytes_in_memory(self, key: str) -> int:
        """Known without reading it."""
        raise NotImplementedError

    def missing(self, key: str) -> UsageError:
        raise NotImplementedError

    def array(self, key: str, required: bool = True) -> NDArray[Any]:
        if key not in self.keys:
            raise self.missing(key)
        try:
            array = self.read(key)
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


@attrs.define
class ArraySource(DataSource):
    argument = "path"

    path: Path | None = option(None, "The file.")
    label_column: str = option("y", "The array of training labels.")
    clean_column: str | None = option(None, "The array of their right labels; y_clean if there is one.")
    group_column: str | None = option(None, "An array of groups. " + GROUPS_HELP)
    exact_labels: bool = option(False, EXACT_LABELS_HELP, formerly=True)
    labels_only: bool = option(False, LABELS_ONLY_HELP)

    def _opened(self) -> AbstractContextManager[NamedArrays]:
        raise NotImplementedError

    def unlabelled(self, shape: tuple[int, ...], columns: object) -> Unlabelled:
        with self._opened() as archive:
            return Unlabelled(archive.array("x_test" if archive.keys == ["x_test"] else "x"))

    def load(self) -> Data:
        with self._opened() as archive:
            array = archive.array(self.label_column)
            self.require_count(len(array) if array.ndim else 0)
            inputs = {"x", "x_test"} & {*archive.keys}
            self.require_room(len(array) if array.ndim else 0, sum(map(archive.bytes_in_memory, inputs)))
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
