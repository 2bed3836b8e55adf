"""The one label parser: labels as files and arrays hold them, to positions in one list of classes."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from nlcore.api.errors import UsageError, suggestion

MOST_CLASSES = 10_000
NO_LABEL = -1

Place = Callable[[int], str]


@attrs.frozen
class Labels:
    """One column of labels, as text. `place(row)` says where a row is, in words for a message.

    A sample that has no label has the name "" and the position -1.
    """

    names: Sequence[str]
    place: Place

    @staticmethod
    def read(
        cells: Sequence[Any], place: Place, declared: Sequence[str] = (), *, no_label: str | None = None
    ) -> "Labels":
        """Where the file declares its classes, an integer is a position among them.

        A blank cell is refused unless `no_label` is given. Then it has no label, and nor has a cell of that value.
        """
        names = []
        for row, cell in enumerate(cells):
            try:
                names.append("" if _means_none(cell, no_label, declared) else _name(cell, declared))
            except ValueError as fault:
                raise UsageError(f"The label in {place(row)} {fault}") from None
        return Labels(names, place)

    @staticmethod
    def of_array(array: NDArray[Any], place: Place, no_label: str | None = None) -> "Labels":
        """One label a row or, from N x A answers with -1 for none, all of them row by row."""
        if not _holds_answers(array):
            return Labels.read(array.tolist(), place, no_label=no_label)
        cells = [
            None if names_none(str(cell), str(NO_LABEL)) else cell for cell in array.reshape(-1).tolist()
        ]
        return Labels.read(cells, lambda index: place(index // array.shape[1]), no_label=no_label or "")

    def _refuse_twins(self) -> None:
        spellings: dict[str, str] = {}
        for name in sorted(set(self.names) - {""}):
            twin = spellings.setdefault(_as_it_reads(name), name)
            # Single letters may well be classes in both cases.
            if twin != name and max(len(twin), len(name)) > 1:
                raise UsageError(
                    f"The labels '{twin}' ({self._first(twin)}) and '{name}' ({self._first(name)}) differ only "
                    "in case or spaces, or a stray mark. Spell them alike, or give them distinct names."
                )

    def of_rows(self, chosen: NDArray[np.bool_]) -> "Labels":
        """The labels where `chosen` is true, such as one split's."""
        rows = np.flatnonzero(chosen).tolist()
        return Labels([self.names[row] for row in rows], lambda row: self.place(rows[row]))

    def classes(self) -> tuple[str, ...]:
        """The distinct labels, sorted; numerically if all are integers."""
        names = sorted(set(self.names) - {""})
        if len(names) > MOST_CLASSES:
            raise UsageError(
                f"There are {len(names):,} different labels, and nl takes at most {MOST_CLASSES:,} classes. "
                "Check that these are classes, and not ids or a regression target."
            )
        self._refuse_twins()
        if all(re.fullmatch(r"[+-]?[0-9]+", name) for name in names):
            names.sort(key=int)
        return tuple(names)

    def positions(self, classes: Sequence[str]) -> NDArray[np.int64]:
        """Each label's position among the classes, as `Samples` takes it."""
        position = {"": NO_LABEL} | {name: index for index, name in enumerate(classes)}
        try:
            return np.array([position[name] for name in self.names], np.int64)
        except KeyError as error:
            (name,) = error.args
            raise UsageError(
                f"The label '{name}' in {self._first(name)} is not a class of the training labels. "
                f"Correct it or remove the sample. {suggestion(name, classes)}"
            ) from None

    def _first(self, name: str) -> str:
        return self.place(self.names.index(name))


def encode_labels(labels: Any, no_label: str | None = None) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """From an array: its classes, as the caller's own values, and each label's position among them.

    From N x A answers, the positions are N x A too.
    """
    array = np.atleast_1d(np.asarray(labels.cpu() if hasattr(labels, "cpu") else labels, _type_for(labels)))
    parsed = Labels.of_array(array, lambda row: f"row {row}", no_label)
    positions = parsed.positions(classes := parsed.classes())
    shaped = positions.reshape(len(array), -1) if len(positions) > len(array) else positions
    if array.dtype.kind not in "buif":
        return np.array(classes), shaped
    distinct, firsts = np.unique(positions, return_index=True)
    values, positions = array.reshape(-1)[firsts[distinct != NO_LABEL]], shaped
    return values.astype(np.int64) if array.dtype.kind == "f" else values, positions


def _type_for(labels: Any) -> type | None:
    """NumPy would turn a NaN among texts into the text 'nan'."""
    texts = isinstance(labels, list) and any(isinstance(cell, str) for cell in np.array(labels, object).flat)
    return object if texts else None


def _holds_answers(array: NDArray[Any]) -> bool:
    """Annotators' columns of 0 and 1 agree with each other. Those of one-hot and multi-label targets do not."""
    if array.ndim != 2 or array.shape[1] < 2:
        return False
    if array.dtype.kind not in "buif" or not np.isin(array, (0, 1)).all():
        return True
    marks, least = array.astype(float), 0.1 + len(array) ** -0.5  # mean correlation
    return bool(marks.sum(1).var() > (1 + least * (array.shape[1] - 1)) * marks.var(0).sum())


def _as_it_reads(name: str) -> str:
    words = unicodedata.normalize("NFKC", name).casefold().split()
    return re.sub(r"[\x00\u200b\ufeff]|(?<=\w)\.$", "", " ".join(words))


def is_blank(cell: Any) -> bool:
    return (
        cell is None
        or str(cell).strip() in ("", "<NA>", "NaT")
        or (isinstance(cell, float | np.floating) and bool(cell != cell))
    )


def names_none(name: str, no_label: str) -> bool:
    """Whether this label is the value of `--unlabelled`, in whichever case, and also as -1.0."""
    return name.strip().casefold().removesuffix(".0") == no_label.strip().casefold().removesuffix(".0")


def _means_none(cell: Any, no_label: str | None, declared: Sequence[str]) -> bool:
    if no_label is None:
        return False
    withheld = bool(declared) and cell == NO_LABEL  # as Hugging Face marks it
    return is_blank(cell) or withheld or names_none(str(cell), no_label)


def _name(cell: Any, declared: Sequence[str]) -> str:
    if isinstance(cell, list | tuple | dict):
        if len(cell) == 1 and isinstance(cell, list):
            return _name(cell[0], declared)
        raise ValueError(
            f"holds {len(cell)} values. nl takes no multi-label or one-hot targets: give one class a sample."
        )
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if is_blank(cell):
        raise ValueError(
            "is missing. Fill it in, remove the sample, or keep such samples with --unlabelled ''."
        )
    if isinstance(cell, float):
        if not cell.is_integer():
            raise ValueError(
                f"is {cell:g}, which looks like a regression target. Give classes, as integers or text."
            )
        cell = int(cell)
    if declared and isinstance(cell, int):
        if not 0 <= cell < len(declared):
            raise ValueError(
                f"is {cell}, but the file names the classes 0 to {len(declared) - 1}. "
                "Correct it, or remove the sample."
            )
        return declared[cell]
    return str(cell)
