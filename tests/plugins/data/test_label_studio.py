import json

import numpy as np
import pytest
from PIL import Image

import nlcore
from nlcore import UsageError
from support import job_for

MOODS = ["good", "bad"]


def annotation(*choices, by=1, tag="mood", **facts):
    result = {"from_name": tag, "to_name": "text", "type": "choices", "value": {"choices": [*choices]}}
    note = {"from_name": "why", "to_name": "text", "type": "textarea", "value": {"text": ["x"]}}
    return {"id": 7, "completed_by": by, "result": [note, result], "was_cancelled": False, **facts}


def tasks():
    """The task 103 has a wrong label."""
    sizes = np.random.default_rng(0).normal(size=60) + 10 * (np.arange(60) % 2)
    return [
        {"id": 100 + row, "annotations": [annotation(MOODS[(row + (row == 3)) % 2])], "data": {"size": size}}
        for row, size in enumerate(sizes)
    ]


def saved(path, content):
    path.write_text(json.dumps(content))
    return path


def test_there_and_back(tmp_path):
    given = tasks()
    given[8]["annotations"], given[9]["annotations"][0]["was_cancelled"] = [], True
    export = saved(tmp_path / "export.json", given)
    found = nlcore.audit(export, out=tmp_path / "audit")
    assert len(found.ids) == 58
    (task,) = json.loads((tmp_path / "audit/label_studio_tasks.json").read_text())
    assert task["data"].items() >= {**given[3]["data"], "nl_id": "103", "nl_label": "good"}.items()
    assert task["predictions"][0]["result"] == annotation("bad")["result"][1:]
    assert task["predictions"][0]["score"] > 0.9

    # Label Studio numbers imported tasks anew.
    reviewed = [
        task | {"id": 100, "annotations": [annotation("bad")]},
        {"id": 101, "annotations": [], "data": {}},
    ]
    labels = saved(tmp_path / "reviewed.json", reviewed)
    assert not nlcore.audit(export, labels=labels).flagged.any()
    assert nlcore.apply(export, labels=labels, out=tmp_path / "new.json") == {"103": "bad"}
    given[3]["annotations"] = [annotation("bad")]
    assert json.loads((tmp_path / "new.json").read_text()) == given


def test_several_annotators_and_tasks_without_a_label(tmp_path):
    given = tasks()
    for row, task in enumerate(given):
        task["annotations"] += [annotation(MOODS[row % 2], by={"id": 2, "email": "b@example.org"})]
    given[0]["annotations"] = []
    export = saved(tmp_path / "export.json", given)
    found = nlcore.audit(export, unlabelled="")
    assert [*found.annotators["annotator"]] == ["1", "b@example.org"]
    assert [*found.suggested_labels] == MOODS * 30
    result = nlcore.run(data=export, epochs=2, out=tmp_path / "run")
    assert (
        nlcore.predict(tmp_path / "run", export).labels
        == nlcore.predict(result, export).labels
        == (*MOODS,) * 30
    )


def test_pictures_that_it_serves(tmp_path):
    (tmp_path / "media/upload/1").mkdir(parents=True)
    given = tasks()[:4]
    for row, task in enumerate(given):
        Image.new("RGB", (8, 8), (row, 0, 0)).save(tmp_path / f"media/upload/1/a {row}.png")
        task["data"] = {"image": ["/data/", "/data/local-files/?d="][row % 2] + f"upload/1/a%20{row}.png"}
    job = job_for(data=saved(tmp_path / "export.json", given), data_dir=tmp_path / "media", utilizer="ce")
    assert job.splits.data.train.inputs[:, 0, 0, 0].tolist() == [0, 1, 2, 3]


def test_the_tag_is_named_if_there_are_several(tmp_path):
    given = tasks()
    for row, task in enumerate(given):
        task["annotations"][0]["result"] += annotation("abc"[row % 3], tag="topic")["result"]
    export = saved(tmp_path / "export.json", given)
    assert nlcore.plan(data=export, label_column="Topic", utilizer="ce").classes == ("a", "b", "c")
    with pytest.raises(UsageError, match=r"mood.*topic.*--label-column"):
        nlcore.audit(export)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"annotations": [annotation("good", "bad")]}, "task 105.*multi-label"),
        ({"data": 3}, "Label Studio's JSON"),
    ],
)
def test_refusals(tmp_path, change, message):
    given = tasks()
    given[5] |= change
    with pytest.raises(UsageError, match=message):
        nlcore.audit(saved(tmp_path / "export.json", given))
