"""The checksums of samples: of a file's content, or of a row's values in whichever form the table is saved."""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.column_learning import SURVEYED
from nlcore import Samples, Table, UsageError

_LONG_NUMBER = 1e5
"""From here on, float32 loses the cents, and later whole digits: two order numbers or times would be one."""


def file_checksum(file: Path | bytes) -> str:
    with suppress(OSError):  # the file's reader names it, among all that are broken
        return Samples.checksum(file if isinstance(file, bytes) else file.read_bytes())
    return ""


def row_checksums(table: Table, names: Sequence[str], rows: NDArray[np.int64]) -> list[str] | None:
    """None if these columns are empty. A row of small numbers has the checksum that it would have in an array."""
    columns, digits = [], [""] * len(table)
    for name in names:
        blanks = table.blanks(name)
        if blanks.all():
            continue
        numbers = _numbers(table, name, blanks)
        if numbers is None:
            columns.append(_hashed_texts(table.text(name), blanks)[rows])
            continue
        columns.append(numbers.view(np.uint32)[rows])
        long_rows = np.flatnonzero(np.abs(numbers) >= _LONG_NUMBER)
        cells = table.text(name) if len(long_rows) else []
        for row in long_rows.tolist():
            digits[row] += f" {_significant_digits(cells[row])}"
    if not columns:
        return None
    contents = zip(np.stack(columns, 1), rows.tolist(), strict=True)
    return [Samples.checksum(values.tobytes() + digits[row].encode()) for values, row in contents]


def _numbers(table: Table, name: str, blanks: NDArray[np.bool_]) -> NDArray[np.float32] | None:
    if table.holds_numbers(name, np.flatnonzero(~blanks)[:SURVEYED]):
        with suppress(UsageError):  # a column that is not used may hold anything
            return np.where(blanks, np.float32(np.nan), table.numbers([name], blanks=True)[:, 0])
    return None


def _hashed_texts(cells: Sequence[str], blanks: NDArray[np.bool_]) -> NDArray[np.uint32]:
    crcs = {cell: zlib.crc32(" ".join(cell.split()).encode()) for cell in set(cells)}
    return np.where(blanks, np.uint32(0), np.fromiter(map(crcs.__getitem__, cells), np.uint32))


def _significant_digits(number: str) -> str:
    """The same in any notation."""
    return re.sub(r"[eE][+-]?\d+|\D", "", number).strip("0")
