"""A table's rows as a page shows them: a line for each column."""

from collections.abc import Sequence

import attrs

from nl_plugins.data.labelling import Rows
from nlcore import Table

_MOST_SHOWN = 200
_BLOCK = 64  # rows, which take hardly longer to read than one


@attrs.define(eq=False)
class RowValues:
    """Serves as `Samples.captions`."""

    table: Table
    names: Sequence[str]
    rows: Rows
    _block: tuple[int, list[list[str]]] = attrs.field(init=False, default=(-1, []))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> str:
        names, (block, place) = self.names[:_MOST_SHOWN], divmod(int(self.rows[index]), _BLOCK)
        if block != self._block[0]:
            self._block = block, [self.table.text(name, _BLOCK, start=block * _BLOCK) for name in names]
        lines = [f"{name}: {cells[place].strip()}" for name, cells in zip(names, self._block[1], strict=True)]
        more = len(self.names) - len(names)
        return "\n".join([*lines, *([f"({more:,} more columns are not shown)"] if more else [])])
