"""Which of a grid's runs one call does."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from nlcore.api import UsageError, suggestion
from nlcore.apps.bench.grid import Cell, Grid, Run


def runs_named(grid: Grid, patterns: Sequence[str]) -> list[Run]:
    """Patterns that name methods pick rows, and the others columns. A side that none names stays whole."""
    methods = {name for cell in grid.cells for name in (cell.method, cell.family)}
    columns = {name for cell in grid.cells for name in _names_of_column(cell)}
    picked_methods, picked_columns = set[str](), set[str]()
    for pattern in patterns:
        if rows := _matching(pattern, methods):
            picked_methods |= rows
        elif named := _matching(pattern, columns):
            picked_columns |= named
        else:
            hint = suggestion(pattern, sorted(methods | columns))
            raise UsageError(f"--only '{pattern}' matches no method and no column of this bench. {hint}")
    return grid.runs(
        [
            cell
            for cell in grid.cells
            if (picked_methods or methods) & {cell.method, cell.family}
            and (picked_columns or columns) & _names_of_column(cell)
        ]
    )


def _names_of_column(cell: Cell) -> set[str]:
    """Its heading, and each of the values in it."""
    return {cell.column, *cell.column.split(", ")}


def _matching(pattern: str, names: Collection[str]) -> set[str]:
    pattern = pattern.strip().casefold()
    return {name for name in names if pattern == name.casefold() or fnmatchcase(name.casefold(), pattern)}


def shard_of(runs: list[Run], shard: str | None) -> list[Run]:
    """Neighbours share a warm-up, so a shard is a block. Part N is part 0, as arrays count from either."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", shard or "0/1")
    if not match or not 0 < int(match[2]) >= int(match[1]):
        raise UsageError(f"--shard cannot be '{shard}'. Write it as 2/8, counting from 0 or from 1.")
    count = int(match[2])
    index = int(match[1]) % count
    return runs[index * len(runs) // count : (index + 1) * len(runs) // count]
