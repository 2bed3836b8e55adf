"""One table in every form that nl reads."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

import nlcore
from nl_plugins.data.csv_table import Csv
from nl_plugins.data.folder import Folder
from nlcore import UsageError
from support import job_for

WORDS = {"refund": "please return my money for", "bug": "the app crashes when I open"}
BY_WORDS = {"run.freeze": False}


def tickets(count=60):
    labels = [[*WORDS][row % 2] for row in range(count)]
    return pd.DataFrame(
        {
            "ticket": [f"t{row}" for row in range(count)],
            "amount": [None if row == 3 else row % 7 + 0.5 for row in range(count)],
            "plan": pd.Categorical([["free", "pro", None][row % 3] for row in range(count)]),
            "urgent": [row % 5 == 0 for row in range(count)],
            "opened": pd.date_range("2024-01-01 09:00", periods=count),
            "body": [f"{WORDS[label]} order n{row % 7} n{row % 9}" for row, label in enumerate(labels)],
            "label": labels,
        }
    )


def workbook(frame, path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Tickets")
    for row in (
        ["All tickets"],
        [],
        [*frame.columns],
        *frame.astype(object).where(frame.notna(), None).values.tolist(),
    ):
        sheet.append(row)
    book.save(path)


WRITERS = {
    "a.parquet": pd.DataFrame.to_parquet,
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    "a.json": lambda frame, path: frame.to_json(path, orient="records", date_format="iso", indent=1),
    "a.xlsx": workbook,
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
}


def read(data, **flags):
    return job_for(data=data, set=BY_WORDS, **flags).prepared.original.data


@pytest.mark.parametrize("name", WRITERS)
def test_each_form_gives_the_frame_s_features(name, tmp_path):
    WRITERS[name](tickets(), tmp_path / name)
    ours, theirs = read(tmp_path / name, id_column="ticket"), read(tickets(), id_column="ticket")
    assert (ours.columns, ours.train.ids[1]) == (["amount", "plan", "urgent", "opened", "body"], "t1")
    assert ours.train.inputs.equal(theirs.train.inputs)
    # The amount, its blank, three plans, the flag, and the date's days, month, weekday and hour.
    assert ours.train.inputs[0, :10].tolist() == [0.5, 0, 0, 1, 0, 1, 8766.375, 1, 0, 9]
    assert ours.train.captions[1].startswith("amount: 1.5\nplan: pro\n")


def test_words_beside_other_columns_are_learned_and_the_model_reads_new_rows(tmp_path):
    nlcore.run(data=tickets(), input_column=["body", "plan"], epochs=1, set=BY_WORDS, out=tmp_path / "r")
    new = pd.DataFrame({"Plan": ["gold", "pro"], "body": ["the app crashes", "return my money, please"]})
    assert nlcore.predict(tmp_path / "r", new).labels == ("bug", "refund")


def test_inputs_and_labels_may_be_apart():
    frame = tickets()
    inputs, labels = frame[["amount", "body"]], np.arange(60) % 2 + 5
    wrong = np.where(np.arange(60) == 7, 5, labels)
    found = nlcore.audit(inputs, wrong, set=BY_WORDS)
    assert (found.ranking[0], found.labels.tolist()) == (7, wrong.tolist())
    assert (
        nlcore.NoisyLabelClassifier(epochs=1, settings=BY_WORDS).fit(inputs, wrong).predict(inputs).tolist()
        == labels.tolist()
    )


def test_remarks_in_a_few_rows_are_left_out():
    data = read(tickets().assign(body=[f"ask about row {row}" if row % 9 == 0 else "" for row in range(60)]))
    assert "body" not in data.columns
    assert "Left out, as they hold text in few rows: body." in data.notes


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"x": 1, "label": "a"}\n\n{"x": 2, label}\n', "Line 3 of .* not valid JSON"),
        ("a.jsonl", '{"x": 1, "label": "a"}\n\n{"x": 2}\n', "line 3 of .* is missing"),
        ("a.json", "[1, 2]", "an object for each sample"),
        ("a.jsonl", "\n", "is empty"),
        ("a.xlsx", "x,label\n", "as a workbook"),
    ],
)
def test_a_faulty_file_is_named_with_its_line(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(UsageError, match=message):
        read(tmp_path / name)


def test_a_sheet_s_faulty_cell_is_named_by_its_row(tmp_path):
    frame = tickets().astype({"amount": object})
    frame.loc[0, "body"], frame.loc[2, "amount"] = "two\nlines", "ten"
    workbook(frame, tmp_path / "a.xlsx")
    with pytest.raises(UsageError, match="'amount' in row 6 of the sheet 'Tickets'"):
        read(tmp_path / "a.xlsx")


def test_folders_as_on_the_hugging_face_hub(tmp_path):
    for split in ("train", "test"):
        (tmp_path / "pictures" / split).mkdir(parents=True)
        lines = [json.dumps({"file_name": f"{shade}.png", "label": shade}) for shade in (1, 2)]
        (tmp_path / "pictures" / split / "metadata.jsonl").write_text("\n".join(lines))
        for shade in (1, 2):
            Image.new("L", (2, 2), shade).save(tmp_path / "pictures" / split / f"{shade}.png")
        (tmp_path / "tables").mkdir(exist_ok=True)
        (tmp_path / "tables" / f"{split}.csv").write_text("x,label\n1,a\n2,b\n")
    pictures, tables = read(tmp_path / "pictures", backbone="linear"), read(tmp_path / "tables")
    assert (pictures.train.ids, pictures.test.inputs[:, 0, 0, 0].tolist()) == (
        ["train/1.png", "train/2.png"],
        [1, 2],
    )
    assert (len(tables.train), tables.test.labels.tolist()) == (2, [0, 1])


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [("float32", 0, 255), ("float32", -1, 1), ("uint16", 0, 255), ("uint16", 0, 4095)],
)
def test_deep_pixels_keep_their_levels_and_new_images_get_the_same_scale(dtype, black, white, tmp_path):
    ramp = np.linspace(black, white, 256).reshape(16, 16)
    for name in ("a", "b"):
        (tmp_path / "in" / name).mkdir(parents=True)
        Image.fromarray(ramp.astype(dtype)).save(tmp_path / "in" / name / "0.tif")
    data = Folder(path=tmp_path / "in").load()
    assert data.train.inputs[0].flatten().tolist() == [*range(256)]
    Image.fromarray(np.full((16, 16), ramp[4, 0]).astype(dtype)).save(tmp_path / "new.tif")
    source = Folder(path=tmp_path / "new.tif")
    source.reading = data.reading
    assert source.unlabelled((1, 16, 16), None).inputs.max() == 64


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "text",
    [
        "Hello,\n\n" + "one, two, three, four, five, six; seven; eight\n" * 9 + 'Bye, "me"',
        'a "long", one. ' * 20_000,
    ],
    ids=["letter", "book"],
)
def test_long_texts_with_line_breaks_and_an_idle_column_stay_text(text, separator, tmp_path):
    frame = pd.DataFrame({"body": [f"{row} {text}" for row in range(24)], "label": ["a", "b"] * 12})
    for columns in (frame, frame.assign(source="web", Remarks=["look"] + [""] * 23)):
        columns.to_csv(tmp_path / "a.csv", sep=separator, index=False)
        train = Csv(path=tmp_path / "a.csv").load().train
        assert (len(train), train.kind.shown(train.inputs[1])) == (24, f"1 {text}".strip()[:4096])
