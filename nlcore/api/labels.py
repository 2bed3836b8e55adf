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

Place = Callable[[int], str]


@attrs.frozen
class Labels:
    """One column of labels, as text. `place(row)` says where a row is, in words for a message."""

    names: Sequence[str]
    place: Place

    @staticmethod
    def read(cells: Sequence[Any], place: Place, declared: Sequence[str] = ()) -> "Labels":
        """Where the file declares its classes, an integer is a position among them."""
        names = []
        for row, cell in enumerate(cells):
            try:
                names.append(_name(cell, declared))
            except ValueError as fault:
                raise UsageError(f"The label in {place(row)} {fault}") from None
        return Labels(names, place)

    def _refuse_twins(self) -> None:
        spellings: dict[str, str] = {}
        for name in sorted(set(self.names)):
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
        names = sorted(set(self.names))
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
        position = {name: index for index, name in enumerate(classes)}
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


def encode_labels(labels: Any) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """From an array: its classes, as the caller's own values, and each label's position among them."""
    array = np.asarray(labels.cpu() if hasattr(labels, "cpu") else labels)
    parsed = Labels.read(np.atleast_1d(array).tolist(), lambda row: f"row {row}")
    positions = parsed.positions(classes := parsed.classes())
    if array.dtype.kind not in "buif":
        return np.array(classes), positions
    values = array.reshape(-1)[np.unique(positions, return_index=True)[1]]
    return values.astype(np.int64) if array.dtype.kind == "f" else values, positions


def _as_it_reads(name: str) -> str:
    words = unicodedata.normalize("NFKC", name).casefold().split()
    return re.sub(r"[\x00\u200b\ufeff]|(?<=\w)\.$", "", " ".join(words))


def _name(cell: Any, declared: Sequence[str]) -> str:
    if isinstance(cell, list | tuple | dict):
        if len(cell) == 1 and isinstance(cell, list):
            return _name(cell[0], declared)
        raise ValueError(
            f"holds {len(cell)} values. nl takes no multi-label or one-hot targets: give one class a sample."
        )
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if cell is None or str(cell).strip() in ("", "<NA>") or cell != cell:
        raise ValueError("is missing. Fill it in, or remove the sample.")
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
