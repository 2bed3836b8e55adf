"""The checksums of samples: of a file's content, or of a row's values in whichever form the table is saved."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.column_learning import SURVEYED
from nlcore import Samples, Table, UsageError


def file_checksum(file: Path | bytes) -> str:
    with suppress(OSError):  # the file's reader names it, among all that are broken
        return Samples.checksum(file if isinstance(file, bytes) else file.read_bytes())
    return ""


def row_checksums(table: Table, names: Sequence[str], rows: NDArray[np.int64]) -> list[str] | None:
    """None if these columns are empty. A row of numbers has the checksum that it would have in an array."""
    columns = [cells[rows] for name in names if (cells := _four_bytes_a_cell(table, name)) is not None]
    return [Samples.checksum(row.tobytes()) for row in np.stack(columns, 1)] if columns else None


def _four_bytes_a_cell(table: Table, name: str) -> NDArray[Any] | None:
    blanks = table.blanks(name)
    if blanks.all():
        return None
    if table.holds_numbers(name, np.flatnonzero(~blanks)[:SURVEYED]):
        with suppress(UsageError):  # a column that is not used may hold anything
            numbers = table.numbers([name], blanks=True)[:, 0]
            return np.where(blanks, np.float32(np.nan), numbers).view(np.uint32)
    cells = table.text(name)
    crcs = {cell: zlib.crc32(" ".join(cell.split()).encode()) for cell in set(cells)}
    return np.where(blanks, np.uint32(0), np.fromiter(map(crcs.__getitem__, cells), np.uint32))
