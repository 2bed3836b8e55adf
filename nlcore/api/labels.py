"""The one label parser: labels as files, frames and arrays hold them, to positions in one list of classes."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from nlcore.api import targets
from nlcore.api.errors import UsageError, suggestion

MOST_CLASSES = 10_000
NO_LABEL = -1

Place = Callable[[int], str]

_IF_CLASSES = "To take a file's labels as they are spelt: --set csv.exact_labels=true (or parquet., npz.)."
_LIST_OF_ONE = re.compile(r"""\[\s*(?:"([^"\\]*)"|'([^'\\]*)'|(-?\d+(?:\.\d+)?))\s*\]""")
_WRITTEN_AS_FLOAT = re.compile(r"-?(0|[1-9]\d*)(\.\d+(e[+-]?\d\d?)?|,0)", re.IGNORECASE)
_FORMULA_ERROR = re.compile(r"#(N/A|NAME\?|(REF|DIV/0|VALUE|NUM|NULL|SPILL|CALC)!)")


@attrs.frozen
class Labels:
    """One column of labels, as text. `place(row)` says where a row is, in words for a message.

    A sample that has no label has the name "" and the position -1.
    """

    names: Sequence[str]
    place: Place
    exact: bool = attrs.field(default=True, kw_only=True)
    """Whether the names are classes for certain. Otherwise `classes` refuses measurements and lists of tags."""

    @staticmethod
    def read(
        cells: Sequence[Any],
        place: Place,
        declared: Sequence[str] = (),
        *,
        no_label: str | None = None,
        exact: bool = False,
    ) -> "Labels":
        """Where the file declares its classes, an integer is a position among them.

        Unless it is to be `exact`, text is read as the value that it spells: `1.0` is 1, and `["spam"]` is spam.
        A blank cell is refused unless `no_label` is given. Then it has no label, and nor has a cell of that value.
        """
        exact = exact or bool(declared)
        names: list[str] = []
        known: dict[str, str] = {}
        for row, cell in enumerate(cells):
            key = repr(cell)
            if key not in known:
                try:
                    known[key] = _name(cell, declared, no_label, exact)
                except ValueError as fault:
                    raise UsageError(f"The label in {place(row)} {fault}") from None
            names.append(known[key])
        if not exact and any(re.fullmatch(r"\d+\.\d+", name) for name in known.values()):
            _refuse_merged_codes(cells, names, place)
        return Labels(names, place, exact=exact)

    @staticmethod
    def of_array(
        array: NDArray[Any], place: Place, no_label: str | None = None, *, exact: bool = False
    ) -> "Labels":
        """One label a row or, from N x A answers with -1 for none, all of them row by row."""
        if array.ndim != 2 or array.shape[1] < 2:
            return Labels.read(array.tolist(), place, no_label=no_label, exact=exact)
        cells = [
            None if names_none(str(cell), str(NO_LABEL)) else cell for cell in array.reshape(-1).tolist()
        ]
        width = array.shape[1]
        labels = Labels.read(cells, lambda index: place(index // width), no_label=no_label or "", exact=exact)
        Labels.require_annotators(
            [labels.names[column::width] for column in range(width)] if not exact else []
        )
        return labels

    @staticmethod
    def require_annotators(columns: Sequence[Sequence[str]]) -> None:
        """Refuses columns of names that mark tags, or one class each, and are not several people's answers."""
        if targets.are_tag_columns(columns):
            raise UsageError(
                f"The {len(columns)} columns of labels say yes or no and do not agree with each other, so they look "
                "like multi-label or one-hot targets. nl takes one class a sample: give one column of classes, or one "
                "tag at a time. If they are annotators' answers, replace yes and no by the names of the two classes."
            )

    def of_rows(self, chosen: NDArray[np.bool_]) -> "Labels":
        """The labels where `chosen` is true, such as one split's."""
        rows = np.flatnonzero(chosen).tolist()
        return Labels([self.names[row] for row in rows], lambda row: self.place(rows[row]), exact=self.exact)

    def classes(self) -> tuple[str, ...]:
        """The distinct labels, sorted; numerically if all are numbers."""
        names = sorted(set(self.names) - {""})
        if len(names) > MOST_CLASSES:
            raise UsageError(
                f"There are {len(names):,} different labels, and nl takes at most {MOST_CLASSES:,} classes. "
                "Check that these are classes, and not ids or a regression target."
            )
        self._refuse_twins(names)
        if not self.exact:
            self._refuse_other_targets(names)
        if all(re.fullmatch(r"[+-]?[0-9]+", name) for name in names):
            names.sort(key=int)
        elif not self.exact and all(re.fullmatch(r"[+-]?[0-9]*\.?[0-9]+", name) for name in names):
            names.sort(key=float)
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

    def _refuse_twins(self, names: Sequence[str]) -> None:
        spellings: dict[str, str] = {}
        for name in names:
            twin = spellings.setdefault(_as_it_reads(name), name)
            # Single letters may well be classes in both cases.
            if twin != name and max(len(twin), len(name)) > 1:
                raise UsageError(
                    f"The labels '{twin}' ({self._first(twin)}) and '{name}' ({self._first(name)}) differ only "
                    "in case or spaces, or a stray mark. Spell them alike, or give them distinct names."
                )

    def _refuse_other_targets(self, names: Sequence[str]) -> None:
        if targets.are_measurements(names, sum(map(bool, self.names))):
            example = max(names, key=len)
            raise UsageError(
                f"The labels are {len(names):,} different numbers, such as {example} in {self._first(example)}, "
                f"which looks like a regression target. Give classes. {_IF_CLASSES}"
            )
        if tags := targets.first_list_of_tags(names):
            raise UsageError(
                f"The label '{tags}' in {self._first(tags)} names several classes. nl takes no multi-label "
                f"targets: give one class a sample, or a name of its own to this combination. {_IF_CLASSES}"
            )

    def _first(self, name: str) -> str:
        return self.place(self.names.index(name))


def encode_labels(labels: Any, no_label: str | None = None) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """From an array: its classes, as the caller's own values, and each label's position among them.

    From N x A answers, the positions are N x A too.
    """
    array = _as_array(labels)
    parsed = Labels.of_array(array, lambda row: f"row {row}", no_label)
    positions = parsed.positions(parsed.classes())
    distinct, firsts = np.unique(positions, return_index=True)
    values = array.reshape(-1)[firsts[distinct != NO_LABEL]]
    if array.dtype.kind not in "buif":
        values = np.array([_own_value(value) for value in values.tolist()])
    if values.dtype.kind == "f" and not (values % 1).any():
        values = values.astype(np.int64)
    return values, positions.reshape(len(array), -1) if len(positions) > len(array) else positions


def _as_array(labels: Any) -> NDArray[Any]:
    if isinstance(labels, list):
        cells = np.array(labels, object)
        # NumPy would turn a NaN among texts into the text 'nan', and refuses lists of several lengths.
        if any(isinstance(cell, str | list | tuple) for cell in cells.flat):
            return cells
    return np.atleast_1d(np.asarray(labels.cpu() if hasattr(labels, "cpu") else labels))


def _own_value(cell: Any) -> Any:
    if isinstance(cell, list | tuple | np.ndarray):
        return _own_value(cell[0])
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return cell if isinstance(cell, str | int | float | np.generic) else class_name(str(cell))


def _refuse_merged_codes(cells: Sequence[Any], names: Sequence[str], place: Place) -> None:
    """Beside 401.9, the labels 250.0 and 250.00 are more likely two codes than one number."""
    spellings: dict[str, str] = {}
    for row, (cell, name) in enumerate(zip(cells, names, strict=True)):
        if (
            isinstance(cell, str)
            and name.isdigit()
            and spellings.setdefault(name, cell.strip()) != cell.strip()
        ):
            raise UsageError(
                f"The label '{cell.strip()}' in {place(row)} could be the same class as '{spellings[name]}', or "
                f"another. If it is the same, spell them alike. {_IF_CLASSES}"
            )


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
    return class_name(name).casefold() == class_name(no_label).casefold()


def class_name(text: str) -> str:
    """The class that a label's text means: without spaces around it, out of a list of one, and 1 for 1.0."""
    text = unicodedata.normalize("NFC", text.strip())
    if text == "[]":
        return ""
    if inner := _LIST_OF_ONE.fullmatch(text):
        text = "".join(inner.groups("")).strip()
    if _WRITTEN_AS_FLOAT.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        if number == int(number):
            return str(int(number))
    return text


def _name(cell: Any, declared: Sequence[str], no_label: str | None, exact: bool) -> str:
    """Raises `ValueError` with the end of a sentence about the cell."""
    if isinstance(cell, list | tuple | dict | np.ndarray):
        if len(cell) > 1 or isinstance(cell, dict):
            raise ValueError(
                f"holds {len(cell)} values. nl takes no multi-label or one-hot targets: give one class a sample."
            )
        return _name(cell[0] if len(cell) else None, declared, no_label, exact)
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if isinstance(cell, float | np.floating | Decimal) and float(cell).is_integer():
        cell = int(cell)
    name = "" if is_blank(cell) else str(cell) if exact else class_name(str(cell))
    is_error = not exact and _FORMULA_ERROR.fullmatch(name)
    withheld = bool(declared) and cell == NO_LABEL  # as Hugging Face marks it
    if no_label is not None and (not name or is_error or withheld or names_none(name, no_label)):
        return ""
    if not name or is_error:
        raise ValueError(
            f"is {f'the formula error {name}' if is_error else 'missing'}. Fill it in, remove the sample, or keep "
            "such samples with --unlabelled ''."
        )
    if declared and isinstance(cell, int | float):
        if cell not in range(len(declared)):
            raise ValueError(
                f"is {cell}, but the file names the classes 0 to {len(declared) - 1}. "
                "Correct it, or remove the sample."
            )
        return declared[int(cell)]
    return name
