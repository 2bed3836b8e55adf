"""A class-by-class matrix from an .npy or a CSV file, in the order of the data's classes."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.lib.format import read_array
from numpy.typing import NDArray

from nl_plugins.data.messages import listed, reading
from nlcore import Labels, Table, UsageError, suggestion

Lines = dict[int, list[str]]
"""The cells of each line that has any, by line number."""


def read_matrix(path: Path, classes: Sequence[str]) -> NDArray[np.float64]:
    if path.suffix.lower() != ".npy":
        return _read_csv(path, [name.strip() for name in classes])
    with reading(path, "an .npy of numbers", "Write it with numpy.save."), path.open("rb") as file:
        matrix: NDArray[np.float64] = read_array(file, allow_pickle=False).astype(float, casting="same_kind")
    _require_shape(path, matrix.shape, classes)
    return matrix


def _read_csv(path: Path, classes: Sequence[str]) -> NDArray[np.float64]:
    lines = _lines(path)
    start, width = min(lines), len(lines[max(lines)])
    first = lines[start]
    if len(first) == width - 1 and _could_be_names(first, classes):
        first = lines[start] = ["", *first]  # R leaves the corner out
    for number, cells in lines.items():
        if len(cells) != len(first):
            raise UsageError(
                f"Line {start} of {path} has {len(first)} cells, but line {number} has {len(cells)}. "
                "Fill in every entry, and keep only the matrix and its class names in the file."
            )

    # Classes may be named by numbers; then only a row or a column beyond the square gives them away.
    columns = rows = None
    corner = Table.number(first[0]) is None
    if _is_text(first[1:]) or (_could_be_names(first[1:], classes) and len(lines) + corner > width):
        columns = lines.pop(start)
    leftmost = [cells[0] for cells in lines.values()]
    if _is_text(leftmost) or (_could_be_names(leftmost, classes) and width > len(lines)):
        rows, columns = leftmost, columns and columns[1:]
        lines = {number: cells[1:] for number, cells in lines.items()}

    for number, cells in lines.items():
        if (cell := next((cell for cell in cells if Table.number(cell) is None), None)) is not None:
            what = f"'{cell}'" if cell else "an empty cell"
            raise UsageError(
                f"Line {number} of {path} has {what} in place of a number. "
                "Correct it; text may stand only in the header and the first column."
            )
    matrix = np.array([[Table.number(cell) for cell in cells] for cells in lines.values()], float)
    _require_shape(path, matrix.shape, classes)
    return matrix[np.ix_(_order(path, rows or columns, classes), _order(path, columns or rows, classes))]


def _lines(path: Path) -> Lines:
    lines = Table.grid(path)
    if not any(Table.number(cell) is not None for cells in lines.values() for cell in cells):
        raise UsageError(
            f"{path} holds no matrix. Write a line of numbers for each class, with commas between."
        )
    margin = min(next(index for index, cell in enumerate(cells) if cell) for cells in lines.values())
    return {number: cells[margin:] for number, cells in lines.items()}


def _is_text(cells: Sequence[str]) -> bool:
    return any(cells) and all(Table.number(cell) is None for cell in cells)


def _could_be_names(cells: Sequence[str], classes: Sequence[str]) -> bool:
    known = set(classes)
    return len(set(cells)) == len(cells) and all(
        cell in known or Table.number(cell) is None or re.fullmatch(r"[+-]?\d+", cell) for cell in cells
    )


def _require_shape(path: Path, shape: Sequence[int], classes: Sequence[str]) -> None:
    count = len(classes)
    if tuple(shape) != (count, count):
        raise UsageError(
            f"The matrix in {path} is {' x '.join(map(str, shape)) or 'one number'}, but the data has {count} "
            f"classes. Give it {count} rows and {count} columns, for: {listed(classes)}."
        )


def _order(path: Path, names: Sequence[str] | None, classes: Sequence[str]) -> list[int]:
    if names is None:
        return list(range(len(classes)))
    known, alike = set(classes), {_folded(name): name for name in classes}
    position: dict[str, int] = {}
    for index, spelling in enumerate(names):
        name = spelling if spelling in known else alike.get(_folded(spelling))
        if name is None:
            raise UsageError(
                f"{path} names the class '{spelling}', which the data lacks. {suggestion(spelling, classes)} "
                "A matrix without names is taken in the data's order."
            )
        if position.setdefault(name, index) != index:
            raise UsageError(
                f"{path} names the class '{name}' twice. Give each class one row and one column."
            )
    return [position[name] for name in classes]


def _folded(name: str) -> str:
    """As a label is read, so that 1.0 names the class 1."""
    return Labels.read([name], str, no_label="").names[0].casefold()
