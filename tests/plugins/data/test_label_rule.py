"""Labels mean the same in files, frames and arrays."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import nlcore
from nlcore import UsageError
from nlcore.api import encode_labels, given_labels
from nlcore.config import Request, choose
from nlcore.engine import Hardware, load_data

FORMS = ["csv", "jsonl", "parquet", "frame", "array"]


def labels_from(form, columns, tmp_path, **flags):
    """The classes, and the labels' positions among them."""
    if form == "array":
        cells = [*columns.values()]
        classes, positions = encode_labels(
            cells[0] if len(cells) == 1 else np.array(cells).T, flags.get("unlabelled")
        )
        return tuple(map(str, classes)), positions.reshape(len(positions), -1)[:, 0].tolist()
    frame, path = pd.DataFrame(columns).assign(x=0.5), tmp_path / f"a.{form}"
    writers = {
        "csv": lambda: frame.to_csv(path, index=False),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "parquet": lambda: frame.to_parquet(path),
    }
    writers.get(form, lambda: None)()
    request = Request.of({"data": frame if form == "frame" else path, "label_column": [*columns], **flags})
    data = load_data(choose(request), Hardware())
    return data.classes, given_labels(data).tolist()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("cells", "classes", "positions"),
    [
        ([10.0, 2.0, None, 2.0], ("2", "10"), [1, 0, -1, 0]),
        ([["spam"], [], ["ham"], ["spam"]], ("ham", "spam"), [1, -1, 0, 1]),
        (["cat", "cat ", " ", "dog"], ("cat", "dog"), [0, 0, -1, 1]),
        (["1", "1.0", "2", "1.00"], ("1", "2"), [0, 0, 1, 0]),
        (["a", "#REF!", "b", "#N/A"], ("a", "b"), [0, -1, 1, -1]),
        ([10.5, 2.0, None] * 2, ("2", "10.5"), [1, 0, -1] * 2),
    ],
    ids=["floats", "lists", "spaces", "spellings", "errors", "grades"],
)
def test_every_form_gives_the_same_classes(form, cells, classes, positions, tmp_path):
    found = labels_from(form, {"label": cells}, tmp_path, unlabelled="")
    assert ([name.removesuffix(".0") if form == "array" else name for name in found[0]], found[1]) == (
        [*classes],
        positions,
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"label": [["a"], [], ["b"]]}, "is missing"),
        ({"label": ["a", "#DIV/0!", "b"]}, "formula error #DIV/0!"),
        ({"label": [["a"], ["a", "b"], ["b"]]}, "multi-label"),
        ({"label": ["red;big", "big;old", "old;red"]}, "multi-label"),
        ({"label": ["red, big", "big, old", "red, old"]}, "multi-label"),
        ({"label": [price * 1013 for price in range(30)]}, "regression"),
        ({"label": [f"${price * 1013.5:,.2f}" for price in range(30)]}, "regression"),
        ({"label": ["250.0", "250.00", "401.9"] * 3}, "'250.00' in .* same class as '250.0'.*exact_labels"),
        ({"hat": [0, 1, 0, 1] * 10, "coat": [0, 0, 1, 1] * 10}, "multi-label or one-hot"),
        ({"hat": [1, None, 1] * 9, "coat": [None, 1, 1] * 9}, "multi-label or one-hot"),
        ({"cat": [True, False] * 20, "dog": [False, True] * 20}, "multi-label or one-hot"),
        (
            {"hat": ["yes", "no", "yes", "no"] * 10, "coat": ["no", "no", "yes", "yes"] * 10},
            "multi-label or one-hot",
        ),
    ],
)
def test_every_form_refuses_the_same_targets(form, columns, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        labels_from(form, columns, tmp_path)


@pytest.mark.parametrize("form", ["csv", "array"])
@pytest.mark.parametrize(
    "cells",
    [["animal|cat", "animal|dog", "plant|fern"], [*range(30), 0, 1], ["(0, 10]", "(10, 20]"]],
    ids=["hierarchy", "few samples a class", "bins"],
)
def test_classes_that_only_resemble_other_targets(form, cells, tmp_path):
    assert len(labels_from(form, {"label": cells}, tmp_path)[0]) == len(set(cells))


def test_annotators_who_agree_are_one_set_of_classes_whatever_their_types(tmp_path):
    columns = {"ann": [0, 1] * 10, "bo": [0.0, 1.0, None, 1.0] * 5}
    assert labels_from("csv", columns, tmp_path) == (("0", "1"), [0, 1] * 10)


def test_decimals_are_whole_numbers(tmp_path):
    cells = [Decimal("0E-18"), Decimal("1.000000000000000000")]
    assert labels_from("parquet", {"label": cells}, tmp_path) == (("0", "1"), [0, 1])


def test_exact_labels_stay_apart(tmp_path):
    found = labels_from(
        "csv", {"label": ["250", "250.0", "250.00"]}, tmp_path, set={"csv.exact_labels": True}
    )
    assert found[0] == ("250", "250.0", "250.00")


@pytest.mark.parametrize("numbering", ["in order", "at random", "unrelated"])
def test_whole_numbers_that_grow_with_the_inputs_get_a_warning(numbering):
    generator = np.random.default_rng(0)
    inputs = generator.normal(size=(600, 5))
    ages = (30 + 4 * inputs[:, 0] + 2 * generator.normal(size=600)).round().clip(18, 42).astype(int)
    labels = {
        "in order": ages,
        "at random": generator.permutation(43)[ages],
        "unrelated": generator.permutation(ages),
    }
    frame = pd.DataFrame(inputs).assign(label=labels[numbering])
    plan = nlcore.plan(data=frame, backbone="linear", utilizer="ce")
    found = nlcore.audit(
        inputs, labels[numbering], probs=np.full((600, len(plan.classes)), 1 / len(plan.classes))
    )
    for said in (plan.notes, found.warnings):
        assert any("use regression" in each for each in said) == (numbering == "in order")
