"""`--labels`: a CSV of `id,label` that overrides some samples' labels. A blank label leaves a sample out."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs
import torch
from torch import Tensor

from nlcore.api import (
    NO_LABEL,
    Data,
    Samples,
    UsageError,
    class_name,
    filled,
    given_labels,
    ids_of,
    ids_of_test,
    select,
    suggestion,
)
from nlcore.io.checksums import checksums_of, goes_by_row
from nlcore.io.formulas import guarded
from nlcore.io.table import Table

LEFT_OUT = -2
ID_COLUMN, CHECKSUM = "id_column", "checksum"
_CHECKSUM = re.compile("c[0-9a-f]{14}")

Reader = Callable[[Path], Table | None]
"""A data source's `reviews_in`."""


class Names:
    """Finds a name as it is written, or else as it comes back from another system or a spreadsheet: 1.0 for 1."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = {name: index for index, name in reversed(list(enumerate(names)))}
        self._loose = {self._plain(name): index for name, index in self._exact.items()}

    @staticmethod
    def _plain(name: str) -> str:
        return class_name(name).replace("\\", "/").removeprefix("./")

    def find(self, name: str) -> int | None:
        return self._exact.get(name, self._loose.get(self._plain(name)))


def rows_by_id(table: Table, ids: Sequence[str], strict: bool) -> dict[int, int]:
    """From positions in `ids` to the table's rows. Unless `strict`, rows with other ids are passed over."""
    known, rows = Names(ids), dict[int, int]()
    for row, name in enumerate(table.text("id")):
        if (position := known.find(name)) is None:
            if strict:
                raise UsageError(
                    f"The id '{name}' in {table.place(row)} is not in the data, whose ids look like '{ids[0]}'. "
                    "Use the data and the --id-column that it was made with, and keep a spreadsheet from "
                    "reformatting ids."
                )
        elif (first := rows.setdefault(position, row)) != row:
            raise UsageError(
                f"The id '{name}' is in both {table.place(first)} and {table.place(row)}. Keep one."
            )
    return rows


def id_column_of(data: Data) -> str | None:
    """The column that `--id-column` named. Files of decisions carry it along."""
    column = (data.reading or {}).get("id")
    return column if column and column.casefold() != "id" else None


def _rows_by_sample(table: Table, ids: Sequence[str], data: Data) -> tuple[dict[int, int], int]:
    """From positions in `ids` to the rows of a file of decisions, and how many of those samples have moved."""
    checksums = checksums_of(data)
    claimed = [cell.strip().lower() for cell in table.text(CHECKSUM)] if table.find(CHECKSUM) else []
    # A table of the user's own may have a column of that name too.
    if checksums is None or not any(map(_CHECKSUM.fullmatch, claimed)):
        return rows_by_id(table, ids, strict=True), 0
    names, known = table.text("id"), Names(ids)
    by_checksum = {checksum: position for position, checksum in enumerate(checksums)}
    strays = []
    for row, checksum in enumerate(claimed):
        position = known.find(names[row])
        if checksum and (position is None or checksums[position] != checksum):
            strays.append(row)
    followed = goes_by_row(data) and all(claimed)  # nothing says how far a row without a checksum has moved
    lost = [row for row in strays if not (followed and claimed[row] in by_checksum)]
    if lost and (goes_by_row(data) or known.find(names[lost[0]]) is not None):
        raise UsageError(
            f"{len(lost):,} of the {len(table):,} decisions were made on other samples than those that have their ids "
            f"now, such as '{names[lost[0]]}' in {table.place(lost[0])}: the data has changed since, or is read with "
            "other flags. Use the data that was audited, or remove those decisions. If you are sure that each id "
            f"still names the same sample, delete the column '{CHECKSUM}'."
        )
    for row in () if lost else strays:
        names[row] = ids[by_checksum[claimed[row]]]
    return rows_by_id(table.with_column("id", [*map(guarded, names)]), ids, strict=True), len(strays)


def _decisions(table: Table, ids: Sequence[str], data: Data, given: list[int]) -> tuple[dict[int, int], int]:
    """By position in `ids`; and how many of their samples have moved."""
    path = table.path
    # Without the flag, ids from 1 would pass for row numbers from 0, and every decision would land one row off.
    for column in {*table.text(ID_COLUMN)} - {""} if table.find(ID_COLUMN) else ():
        if column.casefold() != (id_column_of(data) or "").casefold():
            raise UsageError(
                f"The ids in {path} are those of the column '{column}'. Name it with --id-column."
            )
    classes = data.classes
    names, cells, decisions = Names(classes), table.text("label"), {}
    rows, moved = _rows_by_sample(table, ids, data)
    for position, row in rows.items():
        label = names.find(cells[row]) if cells[row].strip() else LEFT_OUT
        if label is None:
            raise UsageError(
                f"The label '{cells[row]}' in {table.place(row)} is no class of the data. "
                + suggestion(cells[row], classes)
            )
        decisions[position] = label
    # In a `random_check.csv` with a column of labels added, a blank is a row that nobody has reached.
    if {name.strip().casefold() for name in table.names} == {"id", "split", "label"}:
        decisions = {place: label for place, label in decisions.items() if label != LEFT_OUT}
    # Taken for reviews, an audit's rows would confirm every label.
    if table.find("suggested_label"):
        decisions = {
            place: label for place, label in decisions.items() if max(label, NO_LABEL) != given[place]
        }
        if not decisions:
            raise UsageError(
                f"{path} is an audit's list, whose 'label' column repeats the given labels, so it would change "
                "nothing. Use the decisions that report.html downloads, or the audit's suggestions.csv."
            )
    return decisions, moved


def decided(
    data: Data, paths: Sequence[Path], read: Reader = lambda path: None
) -> tuple[Tensor, Tensor, Tensor, str]:
    """For the training and then the test samples: the given labels, the new ones, which the files name, and a note."""
    given = torch.cat([given_labels(data), *([data.test.labels] if data.test else [])])
    ids, decisions = [*ids_of(data.train), *ids_of_test(data)], dict[int, int]()
    overruled = moved = 0
    for path in paths:
        later, moved_in_file = _decisions(
            read(path) or Table.read(path, ["id", "label"]), ids, data, given.tolist()
        )
        moved += moved_in_file
        overruled += sum(decisions.get(position, label) != label for position, label in later.items())
        decisions |= later
    named, labels = torch.tensor([*decisions.items()], dtype=torch.long).view(-1, 2).T
    left_out, confirmed = int((labels == LEFT_OUT).sum()), int((labels == given[named]).sum())
    note = (
        f"{' with '.join(path.name for path in paths)} changes {len(named) - left_out - confirmed:,} labels and leaves "
        f"out {left_out:,} samples."
        + (f" It confirms {confirmed:,} labels." if confirmed else "")
        + (f" A later file overrules {overruled:,} decisions of an earlier one." if overruled else "")
        + (f" {moved:,} samples have moved to other rows, and their decisions follow them." if moved else "")
    )
    return given, given.index_put((named,), labels), named, note


def relabelled(data: Data, paths: Sequence[Path], read: Reader = lambda path: None) -> Data:
    (given, new, named, note), test, count = decided(data, paths, read), data.test, len(data.train)
    reviews = dict(zip(named.tolist(), given[named].tolist(), strict=True))
    trained, tested = new.tensor_split([count])
    kept, rows = trained != LEFT_OUT, data.validation_rows
    places, test_places = kept.cumsum(0) - 1, (tested != LEFT_OUT).cumsum(0) - 1
    former_test_labels = {
        int(test_places[row - count]): label
        for row, label in reviews.items()
        if row >= count and new[row] != LEFT_OUT
    }
    return attrs.evolve(
        data,
        train=_with_labels(data.train, trained),
        test=_with_labels(attrs.evolve(test, ids=ids_of_test(data)), tested) if test else None,
        validation_rows=None if rows is None else places[rows[kept[rows]]],
        unlabelled_rows=filled(trained[kept])[1],
        answers=data.answers and data.answers.of_rows(kept),
        reviews={int(places[row]): label for row, label in reviews.items() if row < count and kept[row]},
        test_reviews=[*former_test_labels],
        former_test_labels=former_test_labels,
        notes=[*data.notes, note],
    )


def _with_labels(samples: Samples, labels: Tensor) -> Samples:
    changed = attrs.evolve(samples, labels=labels.clamp_min(0))
    return changed if labels.min() > LEFT_OUT else select(changed, (labels != LEFT_OUT).nonzero().squeeze(1))
