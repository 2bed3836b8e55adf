import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import attrs

from nl_plugins.data.copying import Changes
from nl_plugins.data.csv_table import Csv
from nl_plugins.data.label_studio_tasks import Export, is_export, prediction
from nlcore import Data, Suspect, Table, Unlabelled, UsageError

TASKS = "label_studio_tasks.json"
_FORMER_ID, _ANNOTATOR = "nl_id", "completed_by"
_SERVED = re.compile(r"/data/(?:local-files/\?d=|(?=upload/))(.+)")


@attrs.define
class LabelStudio(Csv):
    """Label Studio's JSON export of a project with a Choices tag, which `--label-column` names if there are several.

    The tasks' data are the columns, and their ids name the samples. Where tasks have several annotations, those are
    several annotators' answers. Tasks without one are left out, unless `--unlabelled ''` keeps them. Pictures that
    Label Studio serves are looked for under `--data-dir`: its media folder, or the root of its local files.

    An audit also writes `label_studio_tasks.json`: the suspects as tasks, with the suggested label as a prediction.
    Import that into a project with the same tags, and give that project's export as `--labels`.
    """

    section = "label-studio"

    _keeps_every_task: bool = attrs.field(init=False, default=False, repr=False, eq=False)

    @classmethod
    def accepts(cls, text: str) -> bool:
        return is_export(Path(text).expanduser())

    @classmethod
    def example_options(cls, folder: Path, data: Data) -> dict[str, object]:
        question = {"from_name": "size", "to_name": "text"}
        tasks = [
            {"id": index, "data": {"height": 1.5 + index}, "annotations": [prediction(question, label, 1)]}
            for index, label in enumerate(("short", "tall"))
        ]
        (folder / "export.json").write_text(json.dumps(tasks))
        return {"path": folder / "export.json"}

    def _export(self) -> Export:
        if self.path is None:
            raise UsageError("The data label-studio needs a file. Give its path: --data EXPORT.json.")
        return Export.read(self.path)

    def _question(self, export: Export) -> dict[str, str]:
        if not isinstance(self.label_column, str):
            raise UsageError("Name one Choices tag with --label-column. Its annotators are read with it.")
        return export.question(self.label_column)

    def _table(self, inputs: Sequence[str] = ()) -> tuple[Table, list[str]]:
        export, rows = self._export(), []
        if self._keeps_every_task:
            return _as_table([_row(task, index) for index, task in enumerate(export.tasks)], export.path), []
        tag = self._question(export)["from_name"]
        answers = [export.answers(task, tag) for task in export.tasks]
        if any(len(own) > 1 for own in answers):
            self.annotator_column = _ANNOTATOR
        for index, (task, own) in enumerate(zip(export.tasks, answers, strict=True)):
            row = {name: value for name, value in _row(task, index).items() if name != tag}
            labels: list[tuple[str, Any]] = [
                (each.annotator, each.choices[0] if len(each.choices) == 1 else each.choices) for each in own
            ]
            for annotator, label in labels or ([] if self.no_label is None else [("", None)]):
                rows.append(
                    row
                    | {str(self.label_column): label}
                    | ({_ANNOTATOR: annotator} if self.annotator_column else {})
                )
        left_out = answers.count([]) if self.no_label is None else 0
        note = f"{left_out:,} task(s) without an annotation are left out. --unlabelled '' keeps them."
        return _as_table(rows, export.path), [note] if left_out else []

    def unlabelled(self, shape: tuple[int, ...], columns: Sequence[str] | None) -> Unlabelled:
        self._keeps_every_task = True
        return super().unlabelled(shape, columns)

    def write_corrected(self, train: Changes, test: Changes, out: Path) -> None:
        export, changes, kept = self._export(), {**train, **test}, []
        question = self._question(export)
        tag = question["from_name"]
        for index, task in enumerate(export.tasks):
            label = changes.get(_id_of(task, index), "")
            if label and not export.answers(task, tag):
                result = prediction(question, label, 1)["result"]
                task["annotations"] = [*(task.get("annotations") or ()), {"result": result}]
            for answer in export.answers(task, tag) if label else ():
                answer.choices[:] = [str(label)]
            kept += [] if label is None else [task]
        out.write_text(json.dumps(kept), encoding="utf-8")

    def files_for_review(self, suspects: Iterable[Suspect]) -> dict[str, str]:
        export = self._export()
        question = self._question(export)
        by_id = {_id_of(task, index): task for index, task in enumerate(export.tasks)}
        tasks = [
            {
                "data": by_id[each.id]["data"]
                | {_FORMER_ID: each.id, "nl_label": each.label, "nl_p_wrong": each.p_wrong},
                "predictions": [prediction(question, each.suggested_label, each.confidence)],
            }
            for each in suspects
        ]
        return {TASKS: json.dumps(tasks, indent=1)}

    def reviews_in(self, path: Path) -> Table | None:
        if not is_export(path):
            return None
        export = Export.read(path)
        tag = self._question(export)["from_name"]
        rows = [
            {
                "id": str(task["data"].get(_FORMER_ID, _id_of(task, index))),
                "label": ";".join(answers[-1].choices),
            }
            for index, task in enumerate(export.tasks)
            if (answers := export.answers(task, tag)) and answers[-1].choices
        ]
        return _as_table(rows, path)


def _id_of(task: dict[str, Any], index: int) -> str:
    return str(task.get("id", index))


def _row(task: dict[str, Any], index: int) -> dict[str, Any]:
    """Without what an earlier audit added, which would tell the label."""
    data = {
        name: value
        for name, value in task["data"].items()
        if not name.startswith("nl_") and name.casefold() != "id"
    }
    for name, value in data.items():
        if isinstance(value, str) and (served := _SERVED.fullmatch(value)):
            data[name] = unquote(served[1])
    return {"id": _id_of(task, index)} | data


def _as_table(rows: Sequence[dict[str, Any]], path: Path) -> Table:
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [row.get(name) for row in rows] for name in names}
    return Table.of(columns, path, lambda row: f"task {rows[row]['id']} of {path}")
