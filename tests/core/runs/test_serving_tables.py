"""A table's model gives the same answers in its run, in `predict` and as ONNX."""

import gzip
from datetime import datetime

import numpy as np
import onnxruntime
import openpyxl
import pandas as pd
import pytest
import torch

import nlcore
from nlcore import UsageError
from support import job_for

QUICK = {"backbone": "linear", "utilizer": "ce", "epochs": 2, "lr": 0.05, "precision": "fp32"}


def customers(seed, count=40):
    generator = np.random.default_rng(seed)
    spellings = [
        "Free",
        "FREE ",
        "free.",
        "Straße",
        "STRASSE",
        "Pro  Plus",
        "pro plus",
        "Café",
        "Cafe\u0301",
        "",
    ]
    return pd.DataFrame(
        {
            "income": generator.choice([950, 8200, 1200.5, -3000, 12], count),
            "visits": np.where(generator.random(count) < 0.2, np.nan, generator.integers(0, 9, count)),
            "plan": generator.choice(spellings, count),
            "member": generator.random(count) < 0.5,
            "since": pd.Timestamp("2024-01-13") + pd.to_timedelta(generator.integers(0, 400, count), "D"),
            "label": generator.choice([1.0, 2.0, 10.0], count),
        }
    )


def german(frame, path):
    def amount(value):
        text = f"{abs(value):,.2f}".removesuffix(".00").translate(str.maketrans(",.", ".,"))
        return f"({text})" if value < 0 else text

    frame.assign(income=frame.income.map(amount)).to_csv(
        path, sep=";", decimal=",", date_format="%d.%m.%Y", index=False
    )


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "german.csv": german,
    "a.tsv": lambda frame, path: frame.to_csv(path, sep="\t", date_format="%m/%d/%Y", index=False),
    "a.csv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.to_csv(index=False).encode())),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    "a.json": lambda frame, path: frame.to_json(path, orient="records", date_format="iso"),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "a.parquet": pd.DataFrame.to_parquet,
}


def onnx_inputs(frame):
    days = (frame.since - datetime(2000, 1, 1)).dt.days
    dates = np.stack([days, frame.since.dt.month, frame.since.dt.day_of_week, 0 * days], 1)
    numbers = {name: frame[[name]].to_numpy(np.float32) for name in ("income", "visits", "member")}
    return numbers | {"plan": frame[["plan"]].to_numpy(object), "since": dates.astype(np.float32)}


@pytest.mark.parametrize(("seed", "name"), list(enumerate(WRITERS)))
def test_the_run_predict_and_onnx_agree_in_every_form_and_row_by_row(seed, name, tmp_path):
    frame = customers(seed)
    WRITERS[name](frame, tmp_path / name)
    result = nlcore.run(data=tmp_path / name, out=tmp_path / "run", **QUICK)
    with torch.no_grad():
        own = result.model(job_for(data=tmp_path / name, **QUICK).splits.data.train.inputs).softmax(1).numpy()
    assert result.classes == ("1", "2", "10")
    assert own.std(0).min() > 0.01
    for other, write in WRITERS.items():
        write(frame, tmp_path / other)
        assert nlcore.predict(result.out, tmp_path / other).probabilities == pytest.approx(own, abs=1e-6)
    for row in range(6):  # one row shows little of its file's notation
        WRITERS[name](frame[row : row + 1], tmp_path / name)
        assert nlcore.predict(result, tmp_path / name).probabilities == pytest.approx(
            own[row : row + 1], abs=1e-6
        )
    nlcore.export(result.out, out=tmp_path / "m.onnx")
    served = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
        None, onnx_inputs(frame.assign(plan=frame.plan.str.upper()))
    )
    assert served[0] == pytest.approx(own, abs=1e-4)


def test_a_percentage_is_the_same_in_text_and_in_a_workbook(tmp_path):
    shares, book = range(5, 95, 3), openpyxl.Workbook()
    book.active.append(["discount", "label"])
    for share in shares:
        book.active.append([share / 100, int(share > 40)])
        book.active.cell(book.active.max_row, 1).number_format = "0%"
    book.save(tmp_path / "a.xlsx")
    (tmp_path / "a.csv").write_text(
        "discount,label\n" + "".join(f"{share}%,{int(share > 40)}\n" for share in shares)
    )
    for trained in ("a.csv", "a.xlsx"):
        result = nlcore.run(data=tmp_path / trained, **QUICK)
        text, sheet = (nlcore.predict(result, tmp_path / name).probabilities for name in ("a.csv", "a.xlsx"))
        assert text == pytest.approx(sheet, abs=1e-6)


@pytest.fixture(scope="module")
def model():
    return nlcore.run(data=customers(0), **QUICK)


def test_dates_that_showed_no_order_in_training_are_not_given_one(model):
    new = customers(1, 2)
    with pytest.raises(UsageError, match="day or the month first"):
        nlcore.predict(model, new.assign(since=["02/01/2024", "03/01/2024"]))
    written, typed = (
        new.assign(since=days) for days in (["02/01/2024", "02/13/2024"], ["2024-02-01", "2024-02-13"])
    )
    assert (nlcore.predict(model, written).probabilities == nlcore.predict(model, typed).probabilities).all()


@pytest.mark.parametrize(
    ("changes", "named"),
    [({}, []), ({"plan": "gold"}, ["plan"]), ({"income": 9e6, "since": None}, ["income", "since"])],
)
def test_a_column_whose_values_are_mostly_new_is_named(changes, named, model, caplog):
    nlcore.predict(model, customers(1).assign(**changes))
    assert [message.split("'")[1] for message in caplog.messages] == named


def test_the_column_of_embeddings_that_trained_is_the_one_that_is_read(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(2, 20, 3))
    pd.DataFrame({"old": [*vectors[0]], "new": [*vectors[1]], "label": [0, 1] * 10}).to_parquet(
        tmp_path / "a.parquet"
    )
    result = nlcore.run(data=tmp_path / "a.parquet", input_column="new", **QUICK)
    by_file, by_array = (
        nlcore.predict(result, data).probabilities for data in (tmp_path / "a.parquet", vectors[1])
    )
    assert (by_file == by_array).all()


def test_durations_codes_and_a_column_named_as_the_output(tmp_path):
    frame = pd.DataFrame(
        {
            "wait": pd.to_timedelta(np.arange(21) % 7 * 13, unit="h").astype("timedelta64[ns]"),
            "probabilities": pd.Categorical([10115, 80331, 20095] * 7),
        }
    )
    result = nlcore.run(data=frame.assign(label=np.arange(21) % 2), out=tmp_path / "run", **QUICK)
    expected = nlcore.predict(result, frame).probabilities
    codes = ["10115.0", "80331.0", "20095.0"] * 7
    respelt = frame.assign(wait=frame.wait.astype("timedelta64[s]"), probabilities=codes)
    assert nlcore.predict(result, respelt).probabilities == pytest.approx(expected, abs=1e-5)
    with pytest.raises(UsageError, match="type of a duration"):
        nlcore.predict(result, frame.assign(wait=0.5))
    assert "Give the duration wait in ns." in nlcore.export(result.out, out=tmp_path / "m.onnx")
    inputs = {
        "wait": np.float32(frame[["wait"]].astype("int64")),
        "probabilities": np.array(codes, object)[:, None],
    }
    assert onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, inputs)[0] == pytest.approx(
        expected, abs=1e-4
    )
