"""Label Studio's JSON: a list of tasks, each with its `data` and its `annotations`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from nl_plugins.data.messages import listed, reading
from nlcore import UsageError

_SNIFFED = 2**20  # bytes
_CHOICES = "choices"


def is_export(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(_SNIFFED) if path.suffix.lower() == ".json" else b""
    except OSError:
        return False
    return all(key in start for key in (b'"annotations"', b'"data"')) and any(
        key in start for key in (b'"from_name"', b'"total_annotations"')
    )


@attrs.frozen(eq=False)
class Answer:
    annotator: str
    result: dict[str, Any]
    """The task's own object, so that a change to it is one to the export."""

    @property
    def choices(self) -> list[str]:
        choices: list[str] = self.result["value"][_CHOICES]
        return choices


@attrs.frozen(eq=False)
class Export:
    path: Path
    tasks: list[dict[str, Any]]

    @classmethod
    def read(cls, path: Path) -> "Export":
        with reading(path, "Label Studio's JSON", "Export the project again, as JSON."):
            export = cls(path, json.loads(path.read_bytes()))
            if not all(isinstance(task["data"], dict) for task in export.tasks):
                raise ValueError("a task has no data")
            for task in export.tasks:
                [answer.choices for answer in _answers(task)]
        return export

    def question(self, wanted: str) -> dict[str, str]:
        """The `from_name` and `to_name` of the Choices tag of that name, or of the only one."""
        results = (answer.result for task in self.tasks for answer in _answers(task))
        tags = {result["from_name"]: result["to_name"] for result in results}
        if not tags:
            raise UsageError(
                f"No task in {self.path} has an answer to a Choices tag. nl takes one class a sample."
            )
        named = [name for name in tags if name.casefold() == wanted.casefold()]
        if not (named or (wanted == "label" and len(tags) == 1)):
            raise UsageError(
                f"{self.path} has answers to {listed([*tags])}. Name one of those with --label-column."
            )
        return {"from_name": (name := (named or [*tags])[0]), "to_name": tags[name]}

    @staticmethod
    def answers(task: dict[str, Any], tag: str) -> list[Answer]:
        return [answer for answer in _answers(task) if answer.result["from_name"] == tag]


def _answers(task: dict[str, Any]) -> Iterator[Answer]:
    """Oldest first, and without those that were skipped."""
    for annotation in sorted(task.get("annotations") or (), key=lambda each: each.get("updated_at") or ""):
        person = annotation.get("completed_by")
        name = str(person.get("email") or person.get("id") if isinstance(person, dict) else person)
        for result in () if annotation.get("was_cancelled") else annotation.get("result") or ():
            if result.get("type") == _CHOICES and result["from_name"] and result["to_name"]:
                yield Answer(name, result)


def prediction(question: dict[str, str], label: str, score: float) -> dict[str, Any]:
    result = {**question, "type": _CHOICES, "value": {_CHOICES: [label]}}
    return {"model_version": "nl", "score": round(score, 4), "result": [result]}
