"""Labels as files hold them, to positions in the one list of classes that serves every split."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from nlcore import UsageError, suggestion

MOST_CLASSES = 10_000

Place = Callable[[int], str]
"""Where a row is, in words for a message."""


@attrs.frozen
class Labels:
    """One column of one split, as text."""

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

    @staticmethod
    def typed(cells: Sequence[str], place: Place) -> "Labels":
        """From a table in which all is text, so that only the whole column shows what kind of target it is."""
        labels = Labels.read(cells, place)
        labels._refuse_measurements()
        labels._refuse_lists()
        labels._refuse_twins()
        return Labels([unicodedata.normalize("NFC", name.strip()) for name in labels.names], place)

    def _refuse_measurements(self) -> None:
        names = set(self.names)
        if not all(
            re.fullmatch(r"\s*[+-]?\d*[.,]?\d+(e[+-]?\d+)?\s*", name, re.IGNORECASE) for name in names
        ):
            return
        fractions = any(re.search(r"[.,]\d*[1-9]", name) for name in names)
        many, seldom_alike = len(names) > 20, len(names) > len(self.names) / 2
        if (fractions and (many or seldom_alike)) or (many and seldom_alike):
            raise UsageError(
                f"The labels are {len(names):,} different numbers, such as {self.names[0]} in {self.place(0)}, "
                "which looks like a regression target. Give classes."
            )

    def _refuse_lists(self) -> None:
        names = {name.strip() for name in self.names}
        pieces = {name: {piece.strip() for piece in re.split(r"[;,|]", name)} for name in sorted(names)}
        lists = [name for name, own in pieces.items() if len(own) > 1 and (own <= names or name[0] in "[({")]
        # Pieces of real names, as in 'Paris, France' or 'hot dog', are seldom classes too.
        lists += [
            name for name, own in pieces.items() if re.search("[;|]", name) and len(own) > 1 and own & names
        ]
        spaced = [name for name in pieces if " " in name and names.issuperset(name.split())]
        if lists := lists + spaced * (len(spaced) > 2):
            row = [name.strip() for name in self.names].index(lists[0])
            raise UsageError(
                f"The label '{lists[0]}' in {self.place(row)} names several classes. nl takes no multi-label "
                "targets: give one class a sample, or a name of its own to this combination."
            )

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
    if cell is None or cell != cell or (isinstance(cell, str) and not cell.strip()):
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
