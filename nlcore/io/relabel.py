"""`--labels`: a CSV of `id,label` that overrides some samples' labels. A blank label leaves a sample out."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

import attrs
import torch
from torch import Tensor

from nlcore.api import NO_LABEL, Data, Samples, UsageError, filled, given_labels, ids_of, select, suggestion
from nlcore.io.table import Table

_LEFT_OUT = -2


class Names:
    """Finds a name as it is written, or else as it comes back from another system or a spreadsheet."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = {name: index for index, name in reversed(list(enumerate(names)))}
        self._loose = {self._plain(name): index for name, index in self._exact.items()}

    @staticmethod
    def _plain(name: str) -> str:
        return unicodedata.normalize("NFC", name.strip().replace("\\", "/").removeprefix("./"))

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
                    "Use the data that the file was made from, and keep a spreadsheet from reformatting ids."
                )
        elif (first := rows.setdefault(position, row)) != row:
            raise UsageError(
                f"The id '{name}' is in both {table.place(first)} and {table.place(row)}. Keep one."
            )
    return rows


def relabelled(data: Data, path: Path) -> Data:
    table = Table.read(path, ["id", "label"])
    test, count = data.test if data.test and data.test.ids else None, len(data.train)
    given = torch.cat([given_labels(data), *([test.labels] if test else [])])
    labels, classes, cells = given.tolist(), Names(data.classes), table.text("label")
    ids, reviews = [*ids_of(data.train), *(ids_of(test) if test else ())], dict(data.reviews)
    for position, row in rows_by_id(table, ids, strict=True).items():
        if (label := classes.find(cells[row]) if cells[row].strip() else _LEFT_OUT) is None:
            raise UsageError(
                f"The label '{cells[row]}' in {table.place(row)} is no class of the data. "
                + suggestion(cells[row], data.classes)
            )
        reviews.setdefault(position, labels[position])
        labels[position] = label
    new = torch.tensor(labels)
    left_out = int((new == _LEFT_OUT).sum())
    note = f"{path.name} changes {int((new != given).sum()) - left_out:,} labels and leaves out {left_out:,} samples."
    if table.find("suggested_label") and new.clamp_min(NO_LABEL).equal(given):
        raise UsageError(
            f"{path} is an audit's list, whose 'label' column repeats the given labels, so it would change "
            "nothing. Use the decisions that report.html downloads, or the audit's suggestions.csv."
        )
    trained, tested = new.tensor_split([count])
    kept, rows = trained != _LEFT_OUT, data.validation_rows
    places = kept.cumsum(0) - 1
    return attrs.evolve(
        data,
        train=_with_labels(data.train, trained),
        test=_with_labels(test, tested) if test else data.test,
        validation_rows=None if rows is None else places[rows[kept[rows]]],
        unlabelled_rows=filled(trained[kept])[1],
        answers=data.answers and data.answers.of_rows(kept),
        reviews={int(places[row]): label for row, label in reviews.items() if row < count and kept[row]},
        notes=[*data.notes, note],
    )


def _with_labels(samples: Samples, labels: Tensor) -> Samples:
    changed = attrs.evolve(samples, labels=labels.clamp_min(0))
    return (
        changed if labels.min() > _LEFT_OUT else select(changed, (labels != _LEFT_OUT).nonzero().squeeze(1))
    )
