"""Columns as workbooks, Parquet files and DataFrames type them, and those that must not become features."""

import uuid
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nlcore
from nl_plugins.data.csv_table import Csv
from nl_plugins.data.parquet import Parquet
from nlcore import Table, UsageError

LABELS = [*"ab"] * 15
SIZES = [row * 7 % 11 + 0.5 for row in range(30)]


def loaded(columns, **options):
    source = Csv(**options)
    source.frame = pd.DataFrame({"size": SIZES, **columns, "label": LABELS})
    return source.load()


def workbook(path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return path


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    rows = [
        ["Title"],
        ["town", "x", "label"],
        ["Oslo", 1, "a"],
        [None, 2],
        [],
        [None, 3, "b"],
        [None, 4, "b"],
    ]
    found = Table.read(workbook(tmp_path / "a.xlsx", rows, ["A1:C1", "A3:A6", "C3:C4"]), ["label"])
    assert (found.text("town"), found.text("label")) == (["Oslo", "Oslo", "Oslo", ""], [*"aabb"])


def test_a_sheet_s_cells_keep_their_values_among_others_of_another_type(tmp_path):
    rows = [["day", "x", "id"], [date(2024, 3, 1), 8.125, 12345678901], [7, "n/a", 2]]
    found = Table.read(workbook(tmp_path / "a.xlsx", rows))
    assert (found.text("day"), found.text("id")) == (["2024-03-01 00:00:00", "7"], ["12345678901", "2"])
    assert found.numbers_and_formats(["x"], blanks=True, decimal=",")[0][0, 0] == 8.125


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
@pytest.mark.parametrize(
    "totals",
    [
        [[sum(SIZES), "Total"]],
        [[sum(SIZES), "Summe"]],
        [[sum(SIZES), 30]],
        [[sum(SIZES), "Sum"], [5.5, "Average"]],
    ],
    ids=str,
)
def test_a_row_of_totals_is_no_sample(suffix, totals, tmp_path):
    rows = [["size", "label"], *zip(SIZES, LABELS, strict=True), *totals]
    (tmp_path / "a.csv").write_text("".join(f"{size},{label}\n" for size, label in rows))
    workbook(tmp_path / "a.xlsx", rows)
    data = Csv(path=tmp_path / f"a.{suffix}").load()
    assert (len(data.train), data.classes) == (30, ("a", "b"))
    assert data.notes[0].startswith("Passed over as totals")


@pytest.mark.parametrize("labels", [[*LABELS[1:], "Average"], ["Total", *LABELS[2:], "Total"]])
def test_a_last_row_that_is_a_sample_stays(labels, tmp_path):
    path = workbook(tmp_path / "a.xlsx", [["size", "label"], *zip(SIZES, labels, strict=True)])
    assert len(Csv(path=path).load().train) == 30


@pytest.mark.parametrize("last", ["average,1", "good,12"])
def test_no_new_row_is_taken_for_a_total_by_chance(last, tmp_path):
    (tmp_path / "a.csv").write_text("rating,visits\n" + "good,1\n" * 12 + last)
    source = Csv(path=tmp_path / "a.csv")
    assert len(source.unlabelled((1,), ["visits"]).inputs) == 13


def test_parquet_s_other_types(tmp_path):
    uuids = [uuid.UUID(int=2**127 + 255 * row).bytes for row in range(30)]
    columns = {
        "id": pa.array(uuids, pa.binary(16)),
        "key": pa.array(uuids, pa.binary()),
        "town": pa.array(["Oslo", "Rome", "Bern"] * 10, pa.string_view()),
        "plan": pa.array([b"free", b"pro", b"pro"] * 10),
        "label": pa.array(LABELS, pa.string_view()),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    data = Parquet(path=tmp_path / "a.parquet").load()
    assert (data.columns, data.train.ids[1]) == (["town", "plan"], "80000000-0000-0000-0000-0000000000ff")
    assert data.reading["columns"]["plan"]["values"] == ["pro", "free"]


@pytest.mark.parametrize("saved", [False, True], ids=["frame", "parquet"])
def test_the_category_type_means_categories(saved, tmp_path):
    columns = {"plan": pd.Categorical([7, 3, 5] * 10)}
    pd.DataFrame({**columns, "label": LABELS}).to_parquet(tmp_path / "a.parquet")
    data = Parquet(path=tmp_path / "a.parquet").load() if saved else loaded(columns)
    assert data.reading["columns"]["plan"]["values"] == ["3", "5", "7"]
    assert loaded(columns, typed_categories=False).reading["columns"]["plan"]["kind"] == "number"


def test_bins_and_periods_are_categories_as_pandas_spells_them():
    data = loaded(
        {"band": pd.cut(SIZES, [0, 5, 20]), "quarter": pd.PeriodIndex(["2024Q1", "2024Q2"] * 15, freq="Q")}
    )
    assert {name: sorted(data.reading["columns"][name]["values"]) for name in ("band", "quarter")} == {
        "band": ["(0, 5]", "(5, 20]"],
        "quarter": ["2024q1", "2024q2"],
    }


@pytest.mark.parametrize("versions", [["3.14.0", "3.15.2", "2.071"], ["9.4.2.118", "1.73.10", "4.0.1"]])
def test_versions_are_categories(versions):
    assert loaded({"release": versions * 10}).reading["columns"]["release"]["kind"] == "category"


@pytest.mark.parametrize("versions", [["5.1", "5.2", "5.2.1"], ["1.2.10", "1.3.11", "2.1.10"]])
def test_versions_that_pass_for_numbers_or_dates_are_refused_with_a_remedy_that_works(versions):
    with pytest.raises(UsageError, match=r"csv\.categories=NAME"):
        loaded({"release": versions * 10})
    assert loaded({"release": versions * 10}, categories=("release",)).train.shape == (4,)


PEOPLE = [
    "Ann Lee",
    "Bo O'Neil",
    "Lima, Mr. José",
    "Cy Wu",
    "Di Ray",
    *(f"Al {name}" for name in "VWXYZ"),
] * 3


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("from", [f"user{row % 5}@example.org" for row in range(30)]),
        ("cc", [f"Ann <ann{row % 2}@example.org>" if row % 3 == 0 else "" for row in range(30)]),
        ("reach", [f"+44 20 7946 095{row % 5}" for row in range(30)]),
        ("Phone Number", [5550100200 + row % 5 for row in range(30)]),
        ("to", [f"user{row % 5}@example.org; boss@example.org" for row in range(30)]),
        ("reply", ["not given"] * 27 + [f"user{row}@example.org" for row in range(3)]),
        ("Name", PEOPLE),
        ("customerName", PEOPLE),
        ("patient", PEOPLE),
        ("user_id", [f"u{row % 5}" for row in range(30)]),
        ("billing_address", [f"{row % 5} High Street" for row in range(30)]),
        ("client_ip", [f"192.0.2.{row % 5}" for row in range(30)]),
    ],
)
def test_a_column_that_identifies_people_is_a_feature_only_when_named(name, cells):
    data = loaded({name: cells})
    assert (data.columns, [*data.reading["columns"]]) == (["size"], ["size"])
    assert f"identify people and the model would hold their values: {name}." in data.notes[-1]
    for options in ({"input_column": ("size", name)}, {"categories": (name,)}, {"personal": True}):
        assert loaded({name: cells}, **options).columns == ["size", name]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("phone", ["Pixel", "iPhone", "Galaxy", "Nokia", "Moto"] * 6),
        ("days_since_last_login", [row % 9 for row in range(30)]),
        ("last_login", [f"2024-01-1{row % 9}" for row in range(30)]),
        ("revenue_mobile", [12345678 + row % 9 for row in range(30)]),
        ("years_at_address", [f"{row % 5}-{row % 5 + 1} years" for row in range(30)]),
        ("owner", ["First Owner", "Second Owner", "Third Owner", "Fourth Owner", "Test Drive"] * 6),
        ("email", ["yes", "no", "no"] * 10),
        ("product_name", ["Red Mug", "Blue Cup", "Big Bowl", "Tea Pot", "Old Pan"] * 6),
        ("customer", ["new", "returning", "lapsed", "business", "staff"] * 6),
        ("email", [f"please write to ann@example.org about order {row % 7}" for row in range(30)]),
    ],
)
def test_a_column_that_only_sounds_personal_stays(name, cells):
    assert loaded({name: cells}).columns == ["size", name]


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("a.zip", "Unpack it"),
        ("a.tar.gz", "Unpack it"),
        ("a.xls", "save it as .xlsx"),
        ("a.sav", "as CSV"),
    ],
)
def test_a_file_that_nl_does_not_read_gets_its_own_remedy(name, remedy, tmp_path):
    (tmp_path / name).write_bytes(np.arange(9).tobytes())
    with pytest.raises(UsageError, match=f"does not read a file such as .*{remedy}"):
        nlcore.audit(tmp_path / name)


def test_words_that_always_occur_together_give_no_topic_of_rounding_errors():
    texts = [
        f"the parcel came late order{row}" if row % 2 else f"send a new invoice order{row}"
        for row in range(30)
    ]
    assert loaded({"body": texts}).train.shape == (1 + 2,)
