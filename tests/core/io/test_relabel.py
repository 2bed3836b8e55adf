import attrs
import pytest
import torch

import nlcore
from nlcore import Data, Samples, UsageError
from nlcore.io.relabel import relabelled
from support import blobs, same_weights

IDS = ["a/1.png", "a/2.png", "007", "7", "é"]
DATA = Data(
    Samples(torch.arange(5.0).unsqueeze(1), [0, 0, 1, 1, 2], clean=[0, 1, 1, 2, 2], ids=IDS),
    ["=1+1", "01", "1"],
    test=Samples(torch.zeros(2, 1), [0, 0], ids=["t1", "t2"]),
    validation_rows=[1, 4],
)


def applied(tmp_path, content, data=DATA):
    (tmp_path / "labels.csv").write_text(content, encoding="utf-8")
    return relabelled(data, [tmp_path / "labels.csv"])


def test_labels_change_and_blank_ones_leave_their_sample_out(tmp_path):
    data = applied(tmp_path, "Label;ID\n1;a\\1.png\n;a/2.png\n'=1+1;007\n01;e\u0301\n1;t2\n")
    assert list(data.train.ids) == ["a/1.png", "007", "7", "é"]
    assert data.train.labels.tolist() == [2, 0, 1, 1]
    assert data.train.inputs.flatten().tolist() == [0, 2, 3, 4]
    assert (data.train.clean.tolist(), data.validation_rows.tolist()) == ([0, 1, 2, 2], [3])
    assert data.test.labels.tolist() == [0, 2]
    assert data.notes == ["labels.csv changes 4 labels and leaves out 1 samples."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\n07,1\n", "id '07' in line 2 .* not in the data"),
        ("id,label\n7,1\n\n7,01\n", "both line 2 .* and line 4"),
        ("id,label\n7,=1+2\n", r"'=1\+2' in line 2 .* Did you mean '=1\+1'"),
        ("name,label\n7,1\n", "no column 'id'"),
        ("id,label,suggested_label\n7,01,1\n", "an audit's list"),
    ],
)
def test_mistakes_are_named(content, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        applied(tmp_path, content)


def test_a_run_with_the_file_equals_one_on_the_corrected_data(tmp_path):
    right = blobs(60)
    labels = right.train.labels.clone()
    labels[:2] = (labels[:2] + 1) % 3
    wrong = attrs.evolve(right, train=attrs.evolve(right.train, labels=labels))
    (tmp_path / "l.csv").write_text(f"id,label\n0,{right.train.labels[0]}\n1,{right.train.labels[1]}\n")
    corrected = nlcore.run(data=wrong, labels=tmp_path / "l.csv", epochs=2)
    assert same_weights(corrected, nlcore.run(data=right, epochs=2))
    assert any("changes 2 labels" in note for note in corrected.record["notes"])
