"""An exported model of a table, fed as its notes say, beside `nl predict`."""
# ruff: noqa: RUF001

import json
import math
import re
import unicodedata
from collections import Counter
from datetime import datetime, timedelta

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper

import nlcore
from nl_plugins.data.columns import folded_category
from nl_plugins.views.onnx_columns import OPSET_FOR_CATEGORIES, with_columns

CATEGORIES = [
    "Straße", "İzmir", "ısparta", "ΟΔΟΣ", "Café crème", "Việt Nam", "Pro", "a+b (c)*", "[x]\\d|.", "etc..", "why .",
    "office", "it´s", "ガス", "한국", "11", "",
]  # fmt: skip
FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
REWRITES = [
    str.upper,
    str.lower,
    str.title,
    str.casefold,
    lambda cell: unicodedata.normalize("NFD", cell),
    lambda cell: unicodedata.normalize("NFKC", cell),
    lambda cell: cell.translate(FULL_WIDTH),
    lambda cell: cell.replace(" ", "\xa0\t"),
    lambda cell: cell.replace("ệ", "ê\u0323").replace("ffi", "ﬃ").replace("ガ", "ｶﾞ").replace("11", "⑪"),
    lambda cell: f"\u3000{cell} \n",
    lambda cell: f"{cell}.",
    lambda cell: cell.removesuffix("."),
    lambda cell: cell.replace(" ", ""),
    lambda cell: cell[1:],
    lambda cell: f"{cell}x",
]


def features_session(readings, folder):
    """A model that gives back its features, and its notes."""
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "features", *ends)
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", OPSET_FOR_CATEGORIES)], ir_version=9
    )
    notes = with_columns(model, readings, folder / "m.columns.json")
    return onnxruntime.InferenceSession(model.SerializeToString()), notes


def as_column(cells):
    return np.array(cells, object)[:, None]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Its folder, the training table, the session and the notes."""
    folder, random, count = tmp_path_factory.mktemp("table"), np.random.default_rng(0), 12 * len(CATEGORIES)
    words = ["late", "Broken", "ΚΑΛΌΣ", "good_one", "東", "a", "42", "parcel", "refund", "naïve"]
    moments = [
        datetime(1998, 1, 1) + timedelta(seconds=int(each)) for each in random.integers(10**9, size=count)
    ]
    frame = pd.DataFrame(
        {
            "kind": CATEGORIES * 12,
            "amount": np.where(np.arange(count) % 9, random.normal(size=count), np.nan).astype(np.float32),
            "sent": [f"{each.isoformat()}+02:00" if row % 7 else "" for row, each in enumerate(moments)],
            "remark": [", ".join(random.choice(words, 7)) if row % 8 else "" for row in range(count)],
        }
    )
    labelled = frame.assign(label=np.arange(count) % len(CATEGORIES) % 3)
    nlcore.run(data=labelled, backbone="linear", utilizer="ce", epochs=3, out=folder / "run")
    notes = nlcore.export(folder / "run", out=folder / "m.onnx")
    return folder, frame, onnxruntime.InferenceSession(folder / "m.onnx"), notes


def date_by_the_recipe(cell):
    if not cell:
        return [math.nan] * 4
    moment = datetime.fromisoformat(cell).replace(second=0, tzinfo=None)
    return [(moment - datetime(2000, 1, 1)) / timedelta(1), moment.month, moment.weekday(), moment.hour]


def text_by_the_recipe(cell, recipe):
    counts = Counter(re.findall(recipe["pattern"], cell.lower()))
    frequencies = [1 + math.log(counts[word]) if word in counts else 0 for word in recipe["words"]]
    weights = np.multiply(frequencies, recipe["rarity"])
    return np.array(recipe["topics"]) @ (weights / (np.linalg.norm(weights) or 1))


def test_any_spelling_and_the_recipes_give_the_answers_of_predict(table):
    folder, frame, session, _ = table
    cells = [second(first(cell)) for cell in CATEGORIES for first in REWRITES for second in REWRITES]
    new = frame.iloc[np.arange(len(cells)) % len(frame)].assign(kind=cells).reset_index(drop=True)
    recipes = json.loads((folder / "m.columns.json").read_text("utf-8"))
    inputs = {
        "kind": as_column(cells),
        "amount": new[["amount"]].to_numpy(),
        "sent": np.float32([date_by_the_recipe(cell) for cell in new["sent"]]),
        "remark": np.float32([text_by_the_recipe(cell, recipes["remark"]) for cell in new["remark"]]),
    }
    expected = nlcore.predict(folder / "run", new).probabilities
    np.testing.assert_allclose(session.run(None, inputs)[0], expected, atol=1e-5)


def test_the_notes_name_the_training_values_and_the_file_holds_no_others(table):
    folder, frame, _, notes = table
    assert (
        f"- the categories of kind ({len(CATEGORIES)}, in {len(CATEGORIES) + 1} spellings), as text." in notes
    )
    assert "- the words of remark (9), as text in m.columns.json." in notes
    assert "- the median of 2 column(s), to fill blanks: amount, sent." in notes
    assert not any("training samples" in note for note in notes)
    onnx.checker.check_model(folder / "m.onnx", full_check=True)
    content = (folder / "m.onnx").read_bytes()
    for stray in (str(folder), "site-packages", ".py", "refund", frame["sent"][1][:10]):
        assert stray.encode() not in content


AWKWARD = st.text("aAsSßẞfiİıIσςΣéÉＡ1.…*\\( \xa0\n", max_size=6)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(AWKWARD, min_size=1, max_size=8))
def test_a_model_that_stored_no_spellings_matches_exactly_what_folds_alike(tmp_path_factory, trained):
    values = sorted({*map(folded_category, trained)})
    session, _ = features_session(
        {"c": {"kind": "category", "values": values}}, tmp_path_factory.getbasetemp()
    )
    cells = [rewrite(cell) for cell in trained for rewrite in (str, *REWRITES)]
    expected = [[folded_category(cell) == value for value in values] for cell in cells]
    assert session.run(None, {"c": as_column(cells)})[0].tolist() == expected


@pytest.mark.parametrize("category", ["i" * 300, "some words " * 500 + "end"], ids=["ligatures", "long"])
def test_a_category_of_any_length_loads(category, tmp_path):
    session, _ = features_session({"c": {"kind": "category", "values": [category]}}, tmp_path)
    cells = as_column([f" {category.upper()}.", category[1:]])
    assert session.run(None, {"c": cells})[0].tolist() == [[1], [0]]


def test_the_notes_give_the_unit_of_percentages(tmp_path):
    number = {"kind": "number", "fill": [0.0], "gaps": False}
    units = {"rate": 100, "share": 1, "age": None}
    _, notes = features_session({name: number | {"percent": unit} for name, unit in units.items()}, tmp_path)
    assert notes[1:] == ["Give 12.5% as 12.5 in: rate.", "Give 12.5% as 0.125 in: share."]
    _, notes = features_session({"rate": number}, tmp_path)
    assert notes[1:] == ["Where the training data wrote a number as 12.5%, give it as 12.5."]
