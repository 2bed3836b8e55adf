import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nlcore
from nlcore import UsageError
from nlcore.api.labels import MOST_CLASSES, Labels, encode_labels


def read(cells, declared=()):
    return Labels.read(cells, lambda row: f"row {row}", declared)


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        ([10, 2, -1], ("-1", "2", "10")),
        (["10", "2", "1", "01"], ("01", "1", "2", "10")),
        (["10", "2", "NA", "None"], ("10", "2", "NA", "None")),
        ([2.0, 1.0], ("1", "2")),
        ([[2], [1]], ("1", "2")),
        ([True, False], ("False", "True")),
        ([b"b", b"a", b"A"], ("A", "a", "b")),
    ],
)
def test_classes_are_sorted(cells, classes):
    assert read(cells).classes() == classes


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.integers(-20, 20) | st.text("ab01é", min_size=1), min_size=1))
def test_positions_give_back_the_labels_whatever_the_order_of_rows(cells):
    classes = read(cells[::-1]).classes()
    assert classes == read(cells).classes()
    assert [classes[position] for position in read(cells).positions(classes)] == list(map(str, cells))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([0, None], "row 1 is missing"),
        ([0.0, float("nan")], "row 1 is missing"),
        (["a", " "], "row 1 is missing"),
        ([1.0, 0.25], "such as 0.25 in row 1.*regression"),
        ([[0, 1], [1, 0]], "multi-label"),
        (["cat", "dog", "Cat "], r"'Cat' \(row 2\) and 'cat' \(row 0\) differ only"),
        (range(MOST_CLASSES + 1), "at most 10,000 classes"),
    ],
)
def test_what_is_no_class_is_refused(cells, message):
    with pytest.raises(UsageError, match=message):
        read(cells).classes()


def test_integers_are_positions_among_declared_names():
    assert read([1, 0], ["dog", "cat"]).names == ["cat", "dog"]
    with pytest.raises(UsageError, match="row 1 is -1, but the file names the classes 0 to 1"):
        read([1, -1], ["dog", "cat"])


def test_an_unknown_class_is_named_with_the_nearest():
    with pytest.raises(UsageError, match=r"'dogs' in row 1.*Did you mean 'dog'"):
        read(["cat", "dogs"]).positions(["cat", "dog"])


@pytest.mark.parametrize("labels", [["cat", "Cat", "dog"], ["a cat", "a  cat", "dog"]])
def test_arrays_datasets_and_files_refuse_the_same_twins(labels, tmp_path):
    (tmp_path / "a.csv").write_text("x,label\n" + "".join(f"1,{label}\n" for label in labels))
    calls = [
        lambda: nlcore.audit(np.eye(3), labels),
        lambda: nlcore.Data.from_datasets(list(zip(np.eye(3), labels, strict=True))),
        lambda: nlcore.audit(tmp_path / "a.csv"),
    ]
    for call in calls:
        with pytest.raises(UsageError, match="differ only in case or spaces"):
            call()


@pytest.mark.parametrize(
    ("labels", "classes"),
    [([10, 2, 10], [2, 10]), ([1.0, 0.0, 1.0], [0, 1]), (["10", "2", "10"], ["2", "10"])],
)
def test_an_array_s_classes_are_its_own_values(labels, classes):
    found, positions = encode_labels(labels)
    assert (list(map(repr, found.tolist())), positions.tolist()) == (list(map(repr, classes)), [1, 0, 1])
